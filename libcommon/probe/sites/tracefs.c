#include "probe/sites/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/capability.h"
#include "base/file.h"
#include "probe/syntax/words.h"

static bool is_readable(int tracefs)
{
    return tracefs >= 0 && !faccessat(tracefs, "available_events", R_OK, AT_EACCESS);
}

static struct error *explain(int code, bool needs_mounting)
{
    struct error *error = error_errno(code, "cannot read the list of tracepoints in tracefs");

    if (code == ENODEV)
        return error_advise(error, "this kernel has no tracefs");
    if (code != EPERM && code != EACCES)
        return error;
    if (capability_is_held(CAP_DAC_READ_SEARCH) && capability_is_held(CAP_SYS_ADMIN))
        return error_advise(error, "lockdown, a security module or a container may forbid it");
    return error_advise(error, "it takes CAP_DAC_READ_SEARCH%s: run it as root, with sudo",
                        needs_mounting ? ", and CAP_SYS_ADMIN unless /sys/kernel/tracing is mounted" : "");
}

struct error *tracefs_open(int *tracefs)
{
    AUTO_CLOSE int mounted = open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (is_readable(mounted)) {
        *tracefs = take_fd(&mounted);
        return NULL;
    }

    const bool is_forbidden = errno == EACCES;
    AUTO_CLOSE int ours = mount_detached("tracefs");
    if (!is_readable(ours))
        return explain(errno, !is_forbidden && ours < 0);
    *tracefs = take_fd(&ours);
    return NULL;
}

struct error *tracefs_read_tracepoint(int tracefs, const char *category, const char *name,
                                      struct tracepoint *tracepoint)
{
    AUTO_FREE char *format = NULL;
    size_t capacity = 0;
    char path[PATH_MAX];

    if (strchr(category, '/') || strchr(name, '/'))
        return NULL;
    snprintf(path, sizeof(path), "events/%s/%s/format", category, name);

    AUTO(stream) FILE *file = file_open_stream(tracefs, path);
    if (!file)
        return errno == EMFILE || errno == EACCES || errno == EPERM ? explain(errno, false) : NULL;
    return getdelim(&format, &capacity, '\0', file) > 0 ? tracepoint_parse(format, tracepoint) : NULL;
}

struct error *tracefs_read_syscall(int tracefs, const char *syscall, struct tracepoint *enter,
                                   struct tracepoint *exit)
{
    char name[NAME_MAX + 1];

    snprintf(name, sizeof(name), "sys_enter_%s", syscall);
    TRY(tracefs_read_tracepoint(tracefs, "syscalls", name, enter));
    snprintf(name, sizeof(name), "sys_exit_%s", syscall);
    return tracefs_read_tracepoint(tracefs, "syscalls", name, exit);
}

struct error *kernel_names_of_tracepoints(struct kernel_names *names, int tracefs)
{
    *names = (struct kernel_names){.file = file_open_stream(tracefs, "available_events"),
                                   .format = NAMES_TRACEPOINTS};
    return names->file ? NULL : error_errno(errno, "cannot read available_events in tracefs");
}

struct error *kernel_names_of_functions(struct kernel_names *names, int tracefs)
{
    FILE *traceable = tracefs < 0 ? NULL : file_open_stream(tracefs, "available_filter_functions");

    *names = (struct kernel_names){.file = traceable ?: file_open_stream(AT_FDCWD, "/proc/kallsyms"),
                                   .format = traceable ? NAMES_FTRACE : NAMES_KALLSYMS};
    return names->file ? NULL : error_errno(errno, "cannot read /proc/kallsyms");
}

/* A line is "category:name" for a tracepoint, "name [module]" for ftrace, or "address type name [module]". */
bool kernel_names_next(struct kernel_names *names)
{
    for (char *rest; (rest = fgets(names->line, sizeof(names->line), names->file));) {
        if (names->format == NAMES_TRACEPOINTS)
            names->category = strsep(&rest, ":");
        if (names->format == NAMES_KALLSYMS) {
            strsep(&rest, " ");
            if (!strpbrk(strsep(&rest, " ") ?: "", "tTwW"))
                continue;
        }
        names->name = strsep(&rest, " \t\n");
        if (names->name && !has_prefix(names->name, "__pfx_") && !has_prefix(names->name, "__ftrace_invalid"))
            return true;
    }
    return false;
}

void kernel_names_deinit(struct kernel_names *names)
{
    stream_release(&names->file);
}

static bool number_after(const char *line, const char *key, uint32_t *number)
{
    const char *at = strstr(line, key);
    char *end;

    if (!at)
        return false;
    at += strlen(key);

    const unsigned long value = strtoul(at, &end, 10);
    *number = (uint32_t)value;
    return end != at && value <= UINT32_MAX;
}

static void trim_end(char *text)
{
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
}

/* Some kernels leave a bound as the source spells it, such as TASK_COMM_LEN. Then it counts as bytes. */
static uint32_t array_length(const char *bound, uint32_t size)
{
    char *end;
    const unsigned long length = strtoul(bound, &end, 10);

    return !strcmp(end, "]") && length && length <= size ? (uint32_t)length : size;
}

/* Takes `declaration` apart in place. */
static struct error *parse_declaration(char *declaration, struct tracepoint_field *field, struct arena *arena)
{
    char *bound = strchr(declaration, '[');

    field->is_data_loc = skip_prefix(&declaration, "__data_loc ");
    if (bound && declaration[strlen(declaration) - 1] == ']') {
        field->array_length = array_length(bound + 1, field->size);
        *bound = '\0';
    }
    trim_end(declaration);

    char *name = declaration + strlen(declaration);
    while (name > declaration && is_word_character(name[-1]))
        name--;
    TRY_ALLOC(field->name = arena_string(arena, name));
    *name = '\0';
    declaration[strcspn(declaration, "[")] = '\0';
    trim_end(declaration);
    field->type = declaration;
    return NULL;
}

static struct error *parse_field(char *line, struct tracepoint *tracepoint)
{
    struct tracepoint_field field = {0};
    char *numbers = strchr(line, ';');
    uint32_t is_signed;

    if (!numbers || !number_after(numbers, "offset:", &field.offset) ||
        !number_after(numbers, "size:", &field.size) || !number_after(numbers, "signed:", &is_signed))
        return error_new("a field in the tracepoint's format lacks its offset, size or sign");
    field.is_signed = is_signed;
    *numbers = '\0';
    TRY(parse_declaration(line, &field, &tracepoint->arena));
    if (*field.name && !has_prefix(field.name, "common_"))
        TRY_ALLOC(VECTOR_PUSH(&tracepoint->fields, field));
    return NULL;
}

/*
 * The lines that matter in a `format` file look like these:
 *
 *     ID: 316
 *         field:char prev_comm[16];        offset:8;   size:16;  signed:0;
 *         field:__data_loc char[] name;    offset:24;  size:4;   signed:0;
 */
struct error *tracepoint_parse(const char *format, struct tracepoint *tracepoint)
{
    char *rest = arena_string(&tracepoint->arena, format);
    bool has_id = false;

    TRY_ALLOC(rest);
    for (char *line; (line = strsep(&rest, "\n")) && !skip_prefix(&line, "print fmt:");) {
        line += strspn(line, " \t");
        if (skip_prefix(&line, "field:"))
            TRY(parse_field(line, tracepoint));
        else if (!has_id)
            has_id = number_after(line, "ID:", &tracepoint->id);
    }
    return has_id ? NULL : error_new("the tracepoint's format has no ID");
}

void tracepoint_deinit(struct tracepoint *tracepoint)
{
    free(tracepoint->fields.items);
    arena_deinit(&tracepoint->arena);
    *tracepoint = (struct tracepoint){0};
}
