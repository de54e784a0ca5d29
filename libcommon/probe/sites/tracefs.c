#include "probe/sites/tracefs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/capability.h"
#include "base/file.h"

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
                                      struct tracepoint *tracepoint, bool *found)
{
    char path[PATH_MAX];

    errno = 0;
    snprintf(path, sizeof(path), "events/%s/%s/format", category, name);
    AUTO(stream)
    FILE *file = strchr(category, '/') || strchr(name, '/') ? NULL : file_open_stream(tracefs, path);
    AUTO_FREE char *format = NULL;
    size_t capacity = 0;

    if (!file && (errno == EMFILE || errno == EACCES || errno == EPERM))
        return explain(errno, false);
    *found = file && getdelim(&format, &capacity, '\0', file) > 0;
    return *found ? tracepoint_parse(format, tracepoint) : NULL;
}

/* Each line is "category:name". */
struct error *tracefs_visit_tracepoints(int tracefs, name_visitor *visit, void *context)
{
    AUTO(stream) FILE *list = file_open_stream(tracefs, "available_events");

    if (!list)
        return error_errno(errno, "cannot read available_events in tracefs");
    for (char line[512]; fgets(line, sizeof(line), list);) {
        char *rest = line;
        const char *category = strsep(&rest, ":"), *name = strsep(&rest, "\n");

        if (name)
            TRY(visit(context, category, name));
    }
    return NULL;
}

/* A line is "name [module]" in the one file, and "address type name [module]" in the other. */
struct error *tracefs_visit_functions(int tracefs, name_visitor *visit, void *context)
{
    AUTO(stream)
    FILE *traceable = tracefs < 0 ? NULL : file_open_stream(tracefs, "available_filter_functions");
    AUTO(stream) FILE *all = traceable ? NULL : file_open_stream(AT_FDCWD, "/proc/kallsyms");

    if (!traceable && !all)
        return error_errno(errno, "cannot read /proc/kallsyms");
    for (char line[1024]; fgets(line, sizeof(line), traceable ?: all);) {
        char *rest = line;

        if (all) {
            strsep(&rest, " ");
            const char *type = strsep(&rest, " ");
            if (!type || !strpbrk(type, "tTwW"))
                continue;
        }
        const char *name = strsep(&rest, " \t\n");
        if (name && strncmp(name, "__pfx_", 6) != 0 && strncmp(name, "__ftrace_invalid", 16) != 0)
            TRY(visit(context, NULL, name));
    }
    return NULL;
}

static bool skip_prefix(char **text, const char *prefix)
{
    const bool found = !strncmp(*text, prefix, strlen(prefix));

    *text += found ? strlen(prefix) : 0;
    return found;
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
    while (name > declaration && (isalnum((unsigned char)name[-1]) || name[-1] == '_'))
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
    if (*field.name && strncmp(field.name, "common_", strlen("common_")) != 0)
        TRY_ALLOC(VECTOR_PUSH(&tracepoint->fields, field));
    return NULL;
}

/*
 * The lines that matter look like these:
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
