#include "process/titles.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/map.h"
#include "process/procfs.h"

enum {
    TITLE_SIZE = 128, /* a longer one is cut */
    TITLES_PER_PROCESS = 4,
    MAX_PROCESSES = 32768,
    POLL_SHARE = 50,
};

struct title {
    char comm[16];
    char text[TITLE_SIZE];
    uint32_t sightings;
};

struct watched {
    struct title titles[TITLES_PER_PROCESS];
    char comm[16]; /* the latest */
    bool has_exited;
    bool is_blank; /* as it is for a moment in an exec */
};

struct process_titles {
    int proc;
    struct map by_pid;
    uint64_t next_poll;
};

struct error *process_titles_new(int proc, struct process_titles **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct process_titles){.proc = proc};
    return NULL;
}

void process_titles_free(struct process_titles *titles)
{
    if (titles)
        map_deinit_with_values(&titles->by_pid);
    free(titles);
}

/* Joins the words with spaces, and drops the padding that a shorter title leaves behind. */
static size_t read_command_line(int proc, uint32_t pid, char text[TITLE_SIZE])
{
    AUTO_CLOSE int fd = openat(proc, procfs_path(pid, "cmdline").text, O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? 0 : read(fd, text, TITLE_SIZE - 1);
    size_t length = 0;

    for (ssize_t i = 0; i < size; i++) {
        if (!text[i])
            text[i] = ' ';
        if (text[i] != ' ')
            length = (size_t)i + 1;
    }
    text[length] = '\0';
    return length;
}

/* A new title takes the place of the rarest. */
static void count_title(struct watched *process, const struct title *seen)
{
    struct title *rarest = process->titles;

    for (struct title *title = process->titles; title < process->titles + TITLES_PER_PROCESS; title++) {
        if (!strcmp(title->text, seen->text) && !strcmp(title->comm, seen->comm)) {
            title->sightings++;
            return;
        }
        if (title->sightings < rarest->sightings)
            rarest = title;
    }
    *rarest = *seen;
}

/* The name is read on both sides of the title, in case of an exec in between. */
static void read_title(int proc, uint32_t pid, struct watched *process)
{
    struct title seen = {.sightings = 1};
    struct process_stat before, after;

    process->has_exited = !procfs_read_stat(proc, pid, &before);
    process->is_blank = false;
    if (process->has_exited || before.is_kernel_thread)
        return;
    process->is_blank = !read_command_line(proc, pid, seen.text) || !procfs_read_stat(proc, pid, &after) ||
                        strcmp(before.name, after.name) != 0;
    if (process->is_blank)
        return;
    memcpy(seen.comm, before.name, strnlen(before.name, sizeof(seen.comm) - 1));
    memcpy(process->comm, seen.comm, sizeof(seen.comm));
    count_title(process, &seen);
}

struct error *process_titles_watch(struct process_titles *titles, uint32_t pid, bool may_have_changed)
{
    struct watched *process = map_get(&titles->by_pid, pid);

    if (process && !may_have_changed && !process->is_blank)
        return NULL;
    if (!process && titles->by_pid.count >= MAX_PROCESSES)
        return NULL;
    if (!process) {
        AUTO_FREE struct watched *added = calloc(1, sizeof(*added));

        TRY_ALLOC(added && map_put(&titles->by_pid, pid, added));
        process = TAKE(added);
    }
    read_title(titles->proc, pid, process);
    return NULL;
}

void process_titles_forget(struct process_titles *titles, uint32_t pid)
{
    free(map_remove(&titles->by_pid, pid));
}

void process_titles_poll(struct process_titles *titles)
{
    const uint64_t start = clock_now();

    if (start < titles->next_poll)
        return;
    MAP_FOR_EACH (slot, &titles->by_pid)
        if (!((const struct watched *)slot->value)->has_exited)
            read_title(titles->proc, (uint32_t)slot->key, slot->value);
    titles->next_poll = start + MIN((clock_now() - start) * POLL_SHARE, SECOND);
}

const char *process_titles_find(const struct process_titles *titles, uint32_t pid, const char *comm)
{
    const struct watched *process = titles ? map_get(&titles->by_pid, pid) : NULL;
    const struct title *usual = NULL;

    for (size_t i = 0; process && i < TITLES_PER_PROCESS; i++) {
        const struct title *title = &process->titles[i];

        if (title->sightings > (usual ? usual->sightings : 0) && !strcmp(title->comm, comm ?: process->comm))
            usual = title;
    }
    return usual ? usual->text : NULL;
}

struct error *process_titles_reset(struct process_titles *titles)
{
    AUTO_VECTOR struct pid_list exited = {0};

    MAP_FOR_EACH (slot, &titles->by_pid) {
        struct watched *process = slot->value;

        *process = (struct watched){0};
        read_title(titles->proc, (uint32_t)slot->key, process);
        if (process->has_exited)
            TRY_ALLOC(VECTOR_PUSH(&exited, (uint32_t)slot->key));
    }
    VECTOR_FOR_EACH (pid, &exited)
        process_titles_forget(titles, *pid);
    return NULL;
}
