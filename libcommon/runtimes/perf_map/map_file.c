#include "runtimes/perf_map/map_file.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "process/procfs.h"

enum {
    BLOCK_SIZE = 64 * 1024, /* and the longest line */
    TAIL_SIZE = 256,
    MAX_FILE_SIZE = 256 << 20,
    MAX_ENTRIES = 2000000,
    START_TIME_FIELD = 22, /* of /proc/PID/stat */
};

static time_t start_time(int proc, uint32_t pid)
{
    char path[32], line[1024] = "";

    snprintf(path, sizeof(path), "%u/stat", pid);
    AUTO(stream) FILE *status = file_open_stream(proc, path);
    const char *field = status && fread(line, 1, sizeof(line) - 1, status) ? strrchr(line, ')') : NULL;

    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');

    const uint64_t since_boot =
        field ? strtoull(field, NULL, 10) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK)) : 0;
    return (time_t)((clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) + since_boot) / SECOND);
}

void map_file_init(struct map_file *file, int proc, uint32_t pid)
{
    AUTO_CLOSE int root = procfs_open_root(proc, pid);

    /* The last of its user ids is the one that files get, and the last of its pids the innermost. */
    *file = (struct map_file){.directory = root < 0 ? -1 : file_open_directory_in_root(root, "/tmp"),
                              .fd = -1,
                              .owner = procfs_status_id(proc, pid, "Uid:", 0),
                              .started = start_time(proc, pid)};
    snprintf(file->name, sizeof(file->name), "perf-%" PRIu32 ".map",
             procfs_status_id(proc, pid, "NSpid:", pid));
}

void map_file_close(struct map_file *file)
{
    close_if_open(&file->directory);
    close_if_open(&file->fd);
}

void map_file_deinit(struct map_file *file)
{
    perf_map_deinit(&file->current.map);
    perf_map_deinit(&file->previous.map);
    map_file_close(file);
}

static uint64_t hash_tail(int fd, uint64_t position)
{
    uint8_t tail[TAIL_SIZE];
    const size_t size = MIN(position, sizeof(tail));

    return size && file_read_at(fd, tail, size, position - size) ? hash_bytes(tail, size) : 0;
}

static bool is_acceptable(struct map_file *file, const struct stat *status)
{
    const bool is_plain = S_ISREG(status->st_mode) && status->st_nlink <= 1;

    /* A second's grace, since file times and the start time are both coarse. */
    if (status->st_mtime < file->started - 1)
        return false;
    if (is_plain && (status->st_uid == file->owner || status->st_uid == 0))
        return true;
    file->refusal = is_plain ? MAP_OF_OTHER_USER : MAP_NOT_PLAIN;
    return false;
}

static bool has_same_time(const struct stat *a, const struct stat *b)
{
    return a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* Returns a time by which all that the file holds had been written. No program can set a file's ctime, but
 * the kernel takes it from a clock that lags by a tick or two, and some file systems keep whole seconds. */
static uint64_t written_by(int fd)
{
    const uint64_t real_time = clock_read(CLOCK_REALTIME), now = clock_now();
    struct timespec tick;
    struct stat status;

    if (fstat(fd, &status) || !status.st_ctim.tv_nsec || clock_getres(CLOCK_REALTIME_COARSE, &tick))
        return now;

    const uint64_t latest = (uint64_t)status.st_ctim.tv_sec * SECOND + (uint64_t)status.st_ctim.tv_nsec +
                            3 * (uint64_t)tick.tv_nsec;
    return latest < real_time ? now - MIN(real_time - latest, now - 1) : now;
}

static bool is_too_large(struct map_file *file)
{
    if (file->position > MAX_FILE_SIZE || file->current.map.entry_count > MAX_ENTRIES)
        file->refusal = MAP_TOO_LARGE;
    return file->refusal >= MAP_TOO_LARGE;
}

/* A last line without its newline is still being written, and waits. */
static struct error *read_new_lines(struct map_file *file, const struct time_span *written)
{
    AUTO_FREE uint8_t *block = malloc(BLOCK_SIZE);

    TRY_ALLOC(block);
    for (size_t used = 1; used && !is_too_large(file); file->position += used) {
        const ssize_t size = pread(file->fd, block, BLOCK_SIZE, (off_t)file->position);
        const uint8_t *newline = size > 0 ? memchr(block, '\n', (size_t)size) : NULL;

        if (size == BLOCK_SIZE && !memory_has_room(BLOCK_SIZE))
            file->refusal = MAP_OUT_OF_MEMORY;
        if (newline && !file->is_in_long_line) {
            TRY(perf_map_add(&file->current.map, (struct bytes){block, (size_t)size}, written, &used));
        } else {
            used = newline ? (size_t)(newline - block) + 1 : size == BLOCK_SIZE ? BLOCK_SIZE : 0;
            file->is_in_long_line = !newline && (used || file->is_in_long_line);
        }
    }
    file->tail_hash = hash_tail(file->fd, file->position);
    return NULL;
}

/* Returns whether the path now names another file, which has then been opened. */
static bool reopen(struct map_file *file)
{
    struct stat named, opened;

    if (file->directory < 0 || fstatat(file->directory, file->name, &named, AT_SYMLINK_NOFOLLOW) ||
        !is_acceptable(file, &named) || (file->fd >= 0 && named.st_ino == file->status.st_ino))
        return false;

    const int fd = file_open_regular_in_root(file->directory, file->name);
    if (fd < 0)
        return false;
    if (fstat(fd, &opened) || opened.st_ino != named.st_ino || !is_acceptable(file, &opened)) {
        close(fd);
        return false;
    }
    close_if_open(&file->fd);
    file->fd = fd;
    return true;
}

static bool is_rewritten(const struct map_file *file, const struct stat *status)
{
    return hash_tail(file->fd, file->position) != file->tail_hash ||
           (file->position && (uint64_t)status->st_size == file->position &&
            !has_same_time(status, &file->status));
}

static void begin_version(struct map_file *file)
{
    perf_map_deinit(&file->previous.map);
    file->previous = file->current;
    file->current = (struct map_version){.number = file->previous.number + 1};
    file->position = 0;
    file->is_in_long_line = false;
}

/* Drops all names, since the lines that are not read may replace any of them. */
static void give_up(struct map_file *file)
{
    map_file_deinit(file);
    file->current = file->previous = (struct map_version){0};
}

struct error *map_file_refresh(struct map_file *file)
{
    const struct time_span since_check = {file->checked_at, UINT64_MAX};
    struct stat status;

    file->checked_at = clock_now();

    const bool is_other = reopen(file);
    if (file->fd < 0 || fstat(file->fd, &status))
        return NULL;

    const bool looks_same =
        !is_other && status.st_size == file->status.st_size && has_same_time(&status, &file->status);
    if (looks_same && file->mtime_is_reliable)
        return NULL;

    const bool is_new = is_other || is_rewritten(file, &status);
    file->status = status;
    file->mtime_is_reliable = written_by(file->fd) < file->checked_at;
    if (is_new)
        begin_version(file);
    else if (looks_same)
        return NULL;

    struct time_span *written = arena_copy(&file->current.map.arena, &since_check, sizeof(since_check));
    TRY_ALLOC(written);
    TRY(read_new_lines(file, written));
    written->until = MAX(written_by(file->fd), written->from);
    if (is_new)
        file->current.begun = *written;
    if (is_too_large(file))
        give_up(file);
    return NULL;
}

const struct map_version *map_file_version_at(const struct map_file *file, struct time_span when)
{
    static const struct map_version none;
    const struct map_version *current = &file->current, *previous = &file->previous;

    if (when.from >= current->begun.until)
        return current;
    /* Meanwhile there may have been versions that we never saw. */
    if (previous->number && when.until > current->begun.from)
        return NULL;
    if (when.from >= previous->begun.until)
        return previous;
    return previous->number == 1 ? &none : NULL;
}

void map_file_describe_refusal(const struct map_file *file, struct text *text)
{
    if (file->refusal == MAP_NOT_PLAIN)
        text_append(text, "it is a link, or not a regular file");
    else if (file->refusal == MAP_OF_OTHER_USER)
        text_append(text, "it belongs to neither the process's user nor root");
    else if (file->refusal == MAP_TOO_LARGE)
        text_printf(text, "it exceeds %d MiB or %d entries", MAX_FILE_SIZE >> 20, MAX_ENTRIES);
    else
        text_printf(text, "it would take too much memory; raise %s", memory_limit().name ?: "--max-memory");
}
