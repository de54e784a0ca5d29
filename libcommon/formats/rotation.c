#include "formats/rotation.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

struct error *rotation_name(const char *pattern, uint64_t time, struct text *path)
{
    char name[PATH_MAX];
    struct stat status;
    struct tm local;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    if (!localtime_r(&(time_t){(time_t)(time / SECOND)}, &local) ||
        !strftime(name, sizeof(name), pattern, &local))
        return error_new("%s gives no usable file name; shorten it", pattern);
#pragma GCC diagnostic pop

    const char *dot = path_ends_with(name, ".pb.gz") ? name + strlen(name) - strlen(".pb.gz")
                                                     : strrchr(path_base_name(name), '.');
    text_clear(path);
    text_append(path, name);
    for (uint32_t copy = 2; !lstat(text_string(path), &status); copy++) {
        text_clear(path);
        text_printf(path, "%.*s-%u%s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name, copy,
                    dot ?: "");
    }
    TRY_ALLOC(!path->failed);
    return NULL;
}
