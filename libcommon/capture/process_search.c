#include "capture/process_search.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "process/mapped_file.h"

enum {
    NAMING_WORDS = 3, /* of a command line: a script comes after its interpreter and one option */
    MAX_ROUNDS = 32,
};

void pid_set_put(__u64 *set, uint32_t pid, bool value)
{
    __u64 *word = &set[pid % MAX_PID / 64];

    if (value)
        __atomic_fetch_or(word, 1ULL << pid % 64, __ATOMIC_SEQ_CST);
    else
        __atomic_fetch_and(word, ~(1ULL << pid % 64), __ATOMIC_SEQ_CST);
}

uint32_t pid_set_next(const __u64 *set, uint32_t pid)
{
    while (++pid < MAX_PID) {
        if (!set[pid / 64])
            pid |= 63;
        else if (pid_set_has(set, pid))
            return pid;
    }
    return 0;
}

/* For a name that the kernel has cut to `kept`: looks for the title, script or program that it came from. */
static bool has_long_name(int proc, uint32_t pid, const char *kept, const char *wanted)
{
    AUTO(stream) FILE *words = file_open_stream(proc, procfs_path(pid, "cmdline").text);
    char program[PATH_MAX] = "";
    AUTO_FREE char *word = NULL;
    size_t capacity = 0;

    for (int i = 0; words && i < NAMING_WORDS && getdelim(&word, &capacity, '\0', words) > 0; i++) {
        const char *name = has_prefix(word, kept) && !i ? word : path_base_name(word);

        if (has_prefix(name, kept))
            return name_matches(wanted, name, false);
    }
    if (readlinkat(proc, procfs_path(pid, "exe").text, program, sizeof(program) - 1) > 0)
        program[mapped_file_path_length(program)] = '\0';
    /* If prctl() gave the name, there is no more of it to compare. */
    return !has_prefix(path_base_name(program), kept) || name_matches(wanted, path_base_name(program), false);
}

static bool has_name(int proc, uint32_t pid, const char *name, const struct name_list *names)
{
    VECTOR_FOR_EACH (wanted, names)
        if (name_matches(*wanted, name, false) ||
            (name_matches(*wanted, name, true) && has_long_name(proc, pid, name, *wanted)))
            return true;
    return false;
}

/* A daemon has not called exec either, and its parent is whoever adopted it. */
static bool is_fork_of_parent(int proc, uint32_t pid, const struct process_stat *process)
{
    struct stat own, parents;

    return !process->has_execed && !fstatat(proc, procfs_path(pid, "exe").text, &own, 0) &&
           !fstatat(proc, procfs_path(process->parent, "exe").text, &parents, 0) &&
           own.st_dev == parents.st_dev && own.st_ino == parents.st_ino;
}

struct error *process_search(int proc, const struct name_list *names, bool tree, __u64 *set)
{
    bool has_grown = names->count || tree;

    /* A child may be listed before its parent, or be born after the listing and before its parent is added.
     */
    for (int round = 0; has_grown && round < MAX_ROUNDS; round++) {
        AUTO_VECTOR struct pid_list pids = {0};
        struct process_stat stat;

        has_grown = false;
        TRY(procfs_list(proc, ".", &pids));
        VECTOR_FOR_EACH (pid, &pids) {
            if (pid_set_has(set, *pid) || !procfs_read_stat(proc, *pid, &stat))
                continue;
            if ((pid_set_has(set, stat.parent) && (tree || is_fork_of_parent(proc, *pid, &stat))) ||
                has_name(proc, *pid, stat.name, names)) {
                pid_set_put(set, *pid, true);
                has_grown = true;
            }
        }
    }
    return NULL;
}

uint64_t process_count_children(int proc, const __u64 *set)
{
    AUTO_VECTOR struct pid_list pids = {0};
    struct process_stat stat;
    uint64_t count = 0;

    error_free(procfs_list(proc, ".", &pids));
    VECTOR_FOR_EACH (pid, &pids)
        count += !pid_set_has(set, *pid) && *pid != (uint32_t)getpid() &&
                 procfs_read_stat(proc, *pid, &stat) && pid_set_has(set, stat.parent);
    return count;
}
