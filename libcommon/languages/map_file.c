#include "languages/map_file.h"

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
    *file = (struct map_file){.folder = root < 0 ? -1 : file_open_folder_in_root(root, "/tmp"),
                              .owner = procfs_status_id(proc, pid, "Uid:", 0),
                              .started = start_time(proc, pid)};
    snprintf(file->name, sizeof(file->name), "perf-%" PRIu32 ".map",
             procfs_status_id(proc, pid, "NSpid:", pid));
}

void map_file_deinit(struct map_file *file)
{
    perf_map_deinit(&file->map);
    close_if_open(&file->folder);
}

static uint64_t hash_tail(int fd, uint64_t position)
{
    uint8_t tail[TAIL_SIZE];
    const size_t size = MIN(position, sizeof(tail));

    return size && file_read_at(fd, tail, size, position - size) ? hash_bytes(tail, size) : 0;
}

static bool is_acceptable(const struct map_file *file, const struct stat *status)
{
    /* A second's grace, since file times and the start time are both coarse. */
    return S_ISREG(status->st_mode) && status->st_nlink == 1 &&
           (status->st_uid == file->owner || status->st_uid == 0) && status->st_mtime >= file->started - 1;
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool is_too_large(const struct map_file *file)
{
    return file->position > MAX_FILE_SIZE || file->map.entry_count > MAX_ENTRIES || file->is_out_of_room;
}

/* A last line without its newline is still being written, and waits. */
static struct error *read_on(struct map_file *file, int fd)
{
    AUTO_FREE uint8_t *block = malloc(BLOCK_SIZE);

    TRY_ALLOC(block);
    for (size_t used = 1; used && !is_too_large(file); file->position += used) {
        const ssize_t size = pread(fd, block, BLOCK_SIZE, (off_t)file->position);
        const uint8_t *newline = size > 0 ? memchr(block, '\n', (size_t)size) : NULL;

        file->is_out_of_room = size == BLOCK_SIZE && !memory_has_room(BLOCK_SIZE);
        if (newline && !file->is_in_long_line) {
            TRY(perf_map_add(&file->map, (struct bytes){block, (size_t)size}, &used));
        } else {
            used = newline ? (size_t)(newline - block) + 1 : size == BLOCK_SIZE ? BLOCK_SIZE : 0;
            file->is_in_long_line = !newline && (used || file->is_in_long_line);
        }
    }
    file->tail_hash = hash_tail(fd, file->position);
    return NULL;
}

static void forget_names(struct map_file *file)
{
    perf_map_deinit(&file->map);
    file->map = (struct perf_map){0};
}

struct error *map_file_refresh(struct map_file *file, bool *names_changed)
{
    struct stat named, opened;

    *names_changed = false;
    if (file->folder < 0 || fstatat(file->folder, file->name, &named, AT_SYMLINK_NOFOLLOW) ||
        !is_acceptable(file, &named) || is_unchanged(&named, &file->status))
        return NULL;

    AUTO_CLOSE int fd = file_open_regular_in_root(file->folder, file->name);
    if (fd < 0 || fstat(fd, &opened) || opened.st_ino != named.st_ino || !is_acceptable(file, &opened))
        return NULL;
    if (opened.st_ino != file->status.st_ino || hash_tail(fd, file->position) != file->tail_hash ||
        (opened.st_size == file->status.st_size && (uint64_t)opened.st_size == file->position)) {
        *names_changed = file->map.entry_count;
        forget_names(file);
        file->position = 0;
        file->is_in_long_line = false;
    }
    file->status = opened;

    const size_t replaced = file->map.replaced_count;
    TRY(read_on(file, fd));
    *names_changed |= file->map.replaced_count > replaced || is_too_large(file);
    /* What we do not read may take the place of what we have. */
    if (is_too_large(file)) {
        file->is_given_up = true;
        forget_names(file);
        close_if_open(&file->folder);
    }
    return NULL;
}
