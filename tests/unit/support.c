#include "support.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

void assert_ok(struct error *error)
{
    if (error)
        fail_msg("%s", error->message);
}

void assert_fails_with(struct error *error, const char *part_of_message)
{
    assert_non_null(error);
    if (!strstr(error->message, part_of_message))
        fail_msg("'%s' lacks '%s'", error->message, part_of_message);
    error_free(error);
}

FILE *oracle(const char *format, ...)
{
    AUTO_FREE char *command = NULL;
    va_list arguments;

    va_start(arguments, format);
    assert_true(vasprintf(&command, format, arguments) > 0);
    va_end(arguments);

    FILE *pipe = popen(command, "r"); /* NOLINT(cert-env33-c) */
    assert_non_null(pipe);
    return pipe;
}

const char *libc_path(void)
{
    Dl_info info;

    assert_true(dladdr(gnu_get_libc_version(), &info));
    return info.dli_fname;
}

struct module module_for(const char *path)
{
    struct module module = {.path = path, .name = path_base_name(path), .root = -1};

    assert_ok(object_open(path, &module.object));
    module.build_id = module.object->build_id;
    return module;
}

uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return *seed >> 33;
}
