#include "process/launch.h"

#include <fcntl.h>
#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "elf/search_path.h"
#include "process/mapped_file.h"

enum {
    MAX_SCRIPT_DEPTH = 5, /* the kernel's limits */
    MAX_SCRIPT_LINE = 256,
};

static const char default_path[] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/* Returns the program that a script names, looking past `env`; NULL if it is no script. */
static const char *interpreter_of(const char *path, char line[MAX_SCRIPT_LINE])
{
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path);
    const ssize_t length = fd < 0 ? -1 : read(fd, line, MAX_SCRIPT_LINE - 1);
    char *rest;

    if (length < 2 || line[0] != '#' || line[1] != '!')
        return NULL;
    line[length] = '\0';
    line[strcspn(line, "\n")] = '\0';

    const char *word = strtok_r(line + 2, " \t", &rest);
    if (word && !strcmp(path_base_name(word), "env"))
        while ((word = strtok_r(NULL, " \t", &rest)) && (word[0] == '-' || strchr(word, '=')))
            continue;
    return word;
}

struct error *launch_of_command(struct launch *launch, char *const *argv)
{
    const char *name = argv ? argv[0] : NULL;
    char line[MAX_SCRIPT_LINE];

    *launch = (struct launch){
        .path = getenv("PATH") ?: default_path,
        .preload = getenv("LD_PRELOAD"),
        .library_path = getenv("LD_LIBRARY_PATH"),
    };
    for (int depth = 0; name && depth <= MAX_SCRIPT_DEPTH; depth++) {
        AUTO_FREE char *found = strchr(name, '/') ? NULL : search_directories(-1, launch->path, name);

        TRY_ALLOC(launch->program = arena_string(&launch->strings, found ?: name));
        name = interpreter_of(launch->program, line);
    }
    return NULL;
}

static struct error *take_variable(struct launch *launch, const char *setting, const char *prefix,
                                   const char **value)
{
    if (has_prefix(setting, prefix))
        TRY_ALLOC(*value = arena_string(&launch->strings, setting + strlen(prefix)));
    return NULL;
}

struct error *launch_of_process(struct launch *launch, int proc, uint32_t pid)
{
    char program[PATH_MAX] = "";

    *launch = (struct launch){.path = default_path};
    if (readlinkat(proc, procfs_path(pid, "exe").text, program, sizeof(program) - 1) > 0)
        TRY_ALLOC(launch->program = arena_copy(&launch->strings, program, mapped_file_path_length(program)));

    AUTO(stream) FILE *environment = file_open_stream(proc, procfs_path(pid, "environ").text);
    AUTO_FREE char *setting = NULL;
    size_t capacity = 0;

    while (environment && getdelim(&setting, &capacity, '\0', environment) > 0) {
        TRY(take_variable(launch, setting, "PATH=", &launch->path));
        TRY(take_variable(launch, setting, "LD_PRELOAD=", &launch->preload));
        TRY(take_variable(launch, setting, "LD_LIBRARY_PATH=", &launch->library_path));
    }
    return NULL;
}

void launch_deinit(struct launch *launch)
{
    arena_deinit(&launch->strings);
}
