/*
 * Preloaded into profile, this stands in for the ring buffer of a far larger machine.
 *
 * It keeps the first records that really come. Then, for REPLAY_SECONDS, copies of them arrive at REPLAY_RATE
 * a second in a buffer of the largest size, which wakes its reader and overflows as BPF's does. Last it
 * writes what happened to the file `replayed`, and ends the run.
 */
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "capture/channel.h"

enum {
    RECORDED = 4000,
    MOST_RECORDS = LARGEST_RING / sizeof(struct stack_section),
};

/* libbpf's functions have no room for a context of ours. */
static struct {
    ring_buffer_sample_fn handler;
    void *context;
    int timer;
    uint8_t *bytes;                    /* the records, over and over, so that no cache holds them */
    size_t starts[MOST_RECORDS + 1];   /* in those */
    size_t count;                      /* that fit */
    uint64_t rate, total;              /* of arrivals */
    uint64_t began, began_on_cpu;      /* 0 while it records */
    uint64_t delivered, lost, backlog; /* the last at its highest */
} replay;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static uint64_t setting(const char *name)
{
    const char *value = getenv(name);

    if (!value)
        abort();
    return strtoull(value, NULL, 10);
}

static size_t size_of(size_t index)
{
    return replay.starts[index + 1] - replay.starts[index];
}

static bool append(const void *record, size_t size)
{
    const size_t start = replay.starts[replay.count];

    if (start + size > LARGEST_RING)
        return false;
    memcpy(replay.bytes + start, record, size);
    replay.starts[++replay.count] = start + size;
    return true;
}

static void begin(void)
{
    for (size_t i = 0; append(replay.bytes + replay.starts[i], size_of(i)); i++)
        continue;
    replay.rate = setting("REPLAY_RATE");
    replay.total = replay.rate * setting("REPLAY_SECONDS");

    /* BPF wakes the reader for each eighth of the buffer. */
    const struct timespec period = {.tv_nsec =
                                        (long)MIN(replay.count / 8 * SECOND / replay.rate, SECOND - 1)};
    timerfd_settime(replay.timer, 0, &(struct itimerspec){period, period}, NULL);
    replay.began = read_clock(CLOCK_MONOTONIC);
    replay.began_on_cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void end(void)
{
    FILE *file = fopen("replayed", "we");

    if (!file)
        abort();
    fprintf(file, "%d %lu %lu %f %lu\n", RECORDED, replay.delivered, replay.lost,
            (double)replay.backlog / (double)replay.count,
            read_clock(CLOCK_THREAD_CPUTIME_ID) - replay.began_on_cpu);
    fclose(file);
    kill(getpid(), SIGINT);
}

static int on_real_record(void *context __attribute__((unused)), void *record, size_t size)
{
    if (replay.count >= RECORDED || ((const struct event_record *)record)->type != RECORD_EVENT)
        return 0;
    if (!append(record, size))
        abort();
    return replay.handler(replay.context, record, size);
}

/* Returns how many records are in the buffer by now. */
static uint64_t count_waiting(void)
{
    const uint64_t arrived =
        MIN((read_clock(CLOCK_MONOTONIC) - replay.began) * replay.rate / SECOND, replay.total);
    const uint64_t unread = arrived - replay.delivered - replay.lost, waiting = MIN(unread, replay.count);

    replay.lost += unread - waiting;
    replay.backlog = MAX(replay.backlog, waiting);
    return waiting;
}

static int deliver_next(void)
{
    const size_t index = replay.delivered % replay.count;
    struct event_record *record = (void *)(replay.bytes + replay.starts[index]);

    record->header.time = replay.began + (replay.delivered++ + replay.lost) * SECOND / replay.rate;

    const int result = replay.handler(replay.context, record, size_of(index));
    if (replay.delivered + replay.lost == replay.total)
        end();
    return result;
}

struct ring_buffer *ring_buffer__new(int map, ring_buffer_sample_fn handler, void *context,
                                     const struct ring_buffer_opts *options)
{
    __typeof__(ring_buffer__new) *real = dlsym(RTLD_NEXT, "ring_buffer__new");
    struct ring_buffer *ring = real(map, on_real_record, NULL, options);

    replay.handler = handler;
    replay.context = context;
    replay.timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    replay.bytes = malloc(LARGEST_RING);
    if (!ring || !replay.bytes ||
        epoll_ctl(ring_buffer__epoll_fd(ring), EPOLL_CTL_ADD, replay.timer,
                  &(struct epoll_event){.events = EPOLLIN}))
        abort();
    return ring;
}

/* Like libbpf's, it goes on until the buffer is empty, or the handler's result is negative. */
int ring_buffer__consume(struct ring_buffer *ring)
{
    __typeof__(ring_buffer__consume) *real = dlsym(RTLD_NEXT, "ring_buffer__consume");
    int result = real(ring);

    if (!replay.began && replay.count == RECORDED)
        begin();
    if (!replay.began)
        return result;
    (void)!read(replay.timer, &(uint64_t){0}, sizeof(uint64_t));
    for (uint64_t waiting; result >= 0 && (waiting = count_waiting());)
        while (result >= 0 && waiting--)
            result = deliver_next();
    return result;
}
