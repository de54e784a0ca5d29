#include "probe/sites/tracefs.h"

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
