#include "process/live_thread.h"

#include <signal.h>

#include "base/file.h"
#include "process/procfs.h"

/* Fields of a stat file, numbered as in proc(5). */
enum {
    FIELD_NAME = 2,
    FIELD_FLAGS = 9,
    FIELD_PENDING_SIGNALS = 31,
};

enum {
    PF_EXITING = 0x4,
    PF_SIGNALED = 0x400,
};

static uint64_t stat_field(const char *end_of_name, int number)
{
    const char *at = end_of_name;

    for (int i = FIELD_NAME; at && i < number; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

bool thread_is_live(int proc, uint32_t tid)
{
    char path[48], line[1024] = "";

    snprintf(path, sizeof(path), "%u/task/%u/stat", tid, tid);
    AUTO(stream) FILE *stat = file_open_stream(proc, path);
    const char *end_of_name = stat && fread(line, 1, sizeof(line) - 1, stat) ? strrchr(line, ')') : NULL;

    return end_of_name && !(stat_field(end_of_name, FIELD_FLAGS) & (PF_EXITING | PF_SIGNALED)) &&
           !(stat_field(end_of_name, FIELD_PENDING_SIGNALS) & 1 << (SIGKILL - 1));
}

uint32_t live_thread_of(int proc, uint32_t pid)
{
    AUTO_VECTOR struct pid_list threads = {0};
    char path[32];

    if (thread_is_live(proc, pid))
        return pid;
    snprintf(path, sizeof(path), "%u/task", pid);
    error_free(procfs_list(proc, path, &threads));
    VECTOR_FOR_EACH (tid, &threads)
        if (thread_is_live(proc, *tid))
            return *tid;
    return 0;
}
