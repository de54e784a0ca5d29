#include "process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"

struct procfs_path procfs_path(uint32_t tid, const char *name)
{
    struct procfs_path path;

    snprintf(path.text, sizeof(path.text), "%u/%s", tid, name);
    return path;
}

/* Returns the rest of the line of a status file that starts with `key`, for the caller to free; or NULL. */
static char *status_field(int proc, const char *path, const char *key)
{
    AUTO(stream) FILE *status = file_open_stream(proc, path);
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    while (status && getline(&line, &capacity, status) > 0)
        if (has_prefix(line, key))
            return strdup(line + strlen(key));
    return NULL;
}

/* NSpid lists our pid in each namespace from the mount's down to ours. */
static bool is_our_namespace(int proc)
{
    AUTO_FREE char *pids = status_field(proc, "self/status", "NSpid:\t");

    return pids ? !strchr(pids, '\t') : !faccessat(proc, "self/status", R_OK, 0);
}

struct error *procfs_open(int *proc)
{
    AUTO_CLOSE int mounted = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (mounted < 0 && errno != ENOENT)
        return error_errno(errno, "/proc");
    if (mounted < 0 || faccessat(mounted, "self/fd", X_OK, 0))
        return error_new("/proc is missing or does not show this process; run: mount -t proc proc /proc");
    *proc = is_our_namespace(mounted) ? take_fd(&mounted) : mount_detached("proc");
    if (*proc < 0)
        return error_new("/proc belongs to another pid namespace; run: mount -t proc proc /proc");
    return NULL;
}

struct error *procfs_list(int proc, const char *path, struct pid_list *ids)
{
    AUTO(directory) DIR *listing = file_open_directory(proc, path);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);

        if (id)
            TRY_ALLOC(VECTOR_PUSH(ids, id));
    }
    return NULL;
}

int procfs_open_root(int proc, uint32_t tid)
{
    return openat(proc, procfs_path(tid, "root").text, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

uint32_t procfs_status_id(int proc, uint32_t tid, const char *key, uint32_t otherwise)
{
    AUTO_FREE char *ids = status_field(proc, procfs_path(tid, "status").text, key);
    const char *last = ids ? strrchr(ids, '\t') : NULL;

    return last ? (uint32_t)strtoul(last, NULL, 10) : otherwise;
}

bool procfs_process_of(int proc, uint32_t tid, uint32_t *pid)
{
    *pid = procfs_status_id(proc, tid, "Tgid:", 0);
    return *pid;
}

/* Reads a number and steps over the separator after it. */
static uint64_t next_number(char **cursor, int base)
{
    const uint64_t number = strtoull(*cursor, cursor, base);

    *cursor += **cursor != '\0';
    return number;
}

/* A line is "start-end rwxp offset major:minor inode   path". */
bool procfs_parse_mapping(char *line, struct mapping_record *record)
{
    line[strcspn(line, "\n")] = '\0';
    record->start = next_number(&line, 16);
    record->end = next_number(&line, 16);
    if (strnlen(line, 4) < 4)
        return false;
    record->is_data = line[2] != 'x';
    line += 4;
    record->file_offset = next_number(&line, 16);

    const uint32_t major = (uint32_t)next_number(&line, 16);
    record->device = makedev(major, (uint32_t)next_number(&line, 16));
    record->inode = next_number(&line, 10);
    record->path = line + strspn(line, " ");
    return !record->is_data;
}

static struct error *visit_maps(int proc, uint32_t pid, bool with_data, mapping_visitor *visit, void *context)
{
    AUTO_VECTOR struct pid_list threads = {0};
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    bool found = false;

    /* A main thread that has exited shows no mappings, so then the other threads are tried in turn. */
    for (size_t i = 0; i <= threads.count && !found; i++) {
        const uint32_t tid = i ? threads.items[i - 1] : pid;
        AUTO(stream) FILE *maps = file_open_stream(proc, procfs_path(tid, "maps").text);

        while (maps && getline(&line, &capacity, maps) > 0) {
            struct mapping_record record = {.tid = tid, .time = clock_now()};

            found = true;
            if (procfs_parse_mapping(line, &record) || (with_data && record.path))
                TRY(visit(context, &record));
        }
        if (!found && !i)
            TRY(procfs_list(proc, procfs_path(pid, "task").text, &threads));
    }
    return NULL;
}

struct error *procfs_visit_mappings(int proc, uint32_t pid, mapping_visitor *visit, void *context)
{
    return visit_maps(proc, pid, false, visit, context);
}

struct error *procfs_visit_all_mappings(int proc, uint32_t pid, mapping_visitor *visit, void *context)
{
    return visit_maps(proc, pid, true, visit, context);
}

bool process_exists(uint32_t pid)
{
    return !kill((pid_t)pid, 0) || errno != ESRCH;
}

/* Fields of a stat file, numbered as in proc(5). */
enum {
    FIELD_NAME = 2,
    FIELD_PARENT = 4,
    FIELD_FLAGS = 9,
    FIELD_USER_TIME = 14,
    FIELD_SYSTEM_TIME = 15,
    FIELD_CHILD_USER_TIME = 16,
    FIELD_CHILD_SYSTEM_TIME = 17,
    FIELD_START_TIME = 22,
    FIELD_PENDING_SIGNALS = 31,
};

#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_SIGNALED 0x400
#define PF_KTHREAD 0x200000
#define STAT_SIZE 1024

static uint64_t stat_field(const char *end_of_name, int number)
{
    const char *at = end_of_name;

    for (int i = FIELD_NAME; at && i < number; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

/* Returns where the name ends in `line`, or NULL. */
static const char *read_stat_file(int proc, const char *path, char line[STAT_SIZE])
{
    AUTO(stream) FILE *stat = file_open_stream(proc, path);

    line[stat ? fread(line, 1, STAT_SIZE - 1, stat) : 0] = '\0';
    return strrchr(line, ')');
}

/* The same for one thread. */
static const char *read_stat(int proc, uint32_t tid, char line[STAT_SIZE])
{
    char path[48];

    snprintf(path, sizeof(path), "%u/task/%u/stat", tid, tid);
    return read_stat_file(proc, path, line);
}

bool procfs_read_times(int proc, uint32_t id, bool is_thread, struct process_times *times)
{
    const uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    char line[STAT_SIZE];
    const char *end =
        is_thread ? read_stat(proc, id, line) : read_stat_file(proc, procfs_path(id, "stat").text, line);

    if (!end)
        return false;
    *times = (struct process_times){
        .own = tick * (stat_field(end, FIELD_USER_TIME) + stat_field(end, FIELD_SYSTEM_TIME)),
        .children =
            tick * (stat_field(end, FIELD_CHILD_USER_TIME) + stat_field(end, FIELD_CHILD_SYSTEM_TIME)),
        .started = tick * stat_field(end, FIELD_START_TIME),
    };
    return true;
}

bool procfs_read_stat(int proc, uint32_t pid, struct process_stat *stat)
{
    char line[STAT_SIZE];
    const char *end_of_name = read_stat(proc, pid, line), *before_name = strchr(line, '(');

    if (!end_of_name || !before_name)
        return false;
    snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(end_of_name - before_name - 1), before_name + 1);
    stat->parent = (uint32_t)stat_field(end_of_name, FIELD_PARENT);
    stat->has_execed = !(stat_field(end_of_name, FIELD_FLAGS) & PF_FORKNOEXEC);
    stat->is_kernel_thread = stat_field(end_of_name, FIELD_FLAGS) & PF_KTHREAD;
    return true;
}

bool thread_is_live(int proc, uint32_t tid)
{
    char line[STAT_SIZE];
    const char *end_of_name = read_stat(proc, tid, line);

    return end_of_name && !(stat_field(end_of_name, FIELD_FLAGS) & (PF_EXITING | PF_SIGNALED)) &&
           !(stat_field(end_of_name, FIELD_PENDING_SIGNALS) & 1 << (SIGKILL - 1));
}

uint32_t live_thread_of(int proc, uint32_t pid)
{
    AUTO_VECTOR struct pid_list threads = {0};

    if (thread_is_live(proc, pid))
        return pid;
    error_free(procfs_list(proc, procfs_path(pid, "task").text, &threads));
    VECTOR_FOR_EACH (tid, &threads)
        if (thread_is_live(proc, *tid))
            return *tid;
    return 0;
}

void roots_deinit(struct roots *roots)
{
    VECTOR_FOR_EACH (root, &roots->held)
        close(root->fd);
    free(roots->held.items);
}

/* Includes the mount id: in another namespace, the same directory has other things mounted below it. */
static uint64_t identify(int at, const char *path)
{
    struct statx status;

    if (statx(at, path, AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status))
        return 0;
    return hash_word(hash_word(status.stx_mnt_id) ^ status.stx_ino);
}

int roots_hold(struct roots *roots, int proc, uint32_t tid)
{
    AUTO_CLOSE int root = procfs_open_root(proc, tid);
    const uint64_t identity = root < 0 ? 0 : identify(root, "");
    if (!identity || identity == identify(AT_FDCWD, "/"))
        return -1;

    VECTOR_FOR_EACH (held, &roots->held) {
        if (held->identity == identity) {
            held->references++;
            return held->fd;
        }
    }
    return VECTOR_PUSH(&roots->held, (struct root){identity, root, 1}) ? take_fd(&root) : -1;
}

void roots_release(struct roots *roots, int fd)
{
    VECTOR_FOR_EACH (held, &roots->held) {
        if (held->fd == fd && --held->references == 0) {
            close(fd);
            *held = roots->held.items[--roots->held.count];
            return;
        }
    }
}
