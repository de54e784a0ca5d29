#include "capture/channel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/perf_event.h"

enum {
    RECORDS_PER_READ = 1024,
    /* The ring is sized for 0.1 s of records of this size. A typical one has 3 KiB. */
    GENEROUS_RECORD_SIZE = 16 * 1024,
    /* Every event of a hot stack is sent until user space gives it a count slot, so it is woken early. */
    EARLY_WAKE = 64 * 1024,
    SMALLEST_RING = 1 << 20,
};

struct channel {
    struct ring_buffer *ring;
    int counters;
    record_handler *handler;
    void *context;
    struct error *error;
    uint64_t received;
};

uint64_t channel_size_by_cpus(uint64_t mebibytes)
{
    return (mebibytes << 20) * ((online_cpu_count() + 7) / 8);
}

/* A ring is mapped twice over, and all of that is resident: so this is a quarter of the limit on memory. */
uint64_t channel_largest_size(void)
{
    const uint64_t limit = memory_limit().size;
    uint64_t size = LARGEST_RING;

    while (size > limit / 8 && size > SMALLEST_RING)
        size /= 2;
    return size;
}

struct error *channel_configure(struct bpf_object *bpf, const struct channel_needs *needs,
                                struct capture_settings *all)
{
    struct channel_settings *settings = &all->channel;
    struct bpf_map *scratch = bpf_object__find_map_by_name(bpf, "scratch");
    const uint64_t trailer_size = needs_trailer(&all->trailer) ? sizeof(struct trailer) : 0;

    settings->wake_interval = needs->wake_interval;
    settings->cpu_workspaces = possible_cpu_count();
    settings->spare_workspaces = needs->spare_workspaces;
    settings->record_offset = needs->record_offset ?: sizeof(uint64_t);
    settings->stacks_offset =
        settings->record_offset + (uint32_t)sizeof(struct event_record) + needs->tool_section_size;
    /* With room to copy the trailer to the end of the longest stack. */
    settings->trailer_offset =
        (uint32_t)align_up(settings->stacks_offset + sizeof(struct stack_section) + all->stack.max_bytes +
                               ARCH_RED_ZONE + ARCH_PAGE_SIZE + trailer_size,
                           8);

    const uint64_t workspace_size = settings->trailer_offset + trailer_size;
    const uint64_t asked = needs->buffer_size ?: needs->events_per_second / 10 * GENEROUS_RECORD_SIZE;
    const uint64_t largest = channel_largest_size(), wanted = MAX(MIN(asked, largest), 4 * workspace_size);
    uint32_t ring_size = needs->buffer_size ? (uint32_t)getpagesize() : SMALLEST_RING;

    while (ring_size < wanted && ring_size < LARGEST_RING)
        ring_size *= 2;
    settings->wake_threshold = needs->wakes_early ? MIN(EARLY_WAKE, ring_size / 8) : ring_size / 8;
    if (bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "events"), ring_size) ||
        bpf_map__set_max_entries(scratch, settings->cpu_workspaces + settings->spare_workspaces) ||
        bpf_map__set_value_size(scratch, (uint32_t)workspace_size))
        return error_errno(errno, "cannot size the BPF buffers");
    return NULL;
}

/* A negative result makes libbpf stop after this record. */
static int on_record(void *context, void *data, size_t size)
{
    struct channel *channel = context;

    channel->error = channel->handler(channel->context, (struct bytes){data, size});
    return ++channel->received % RECORDS_PER_READ == 0 || channel->error ? -EINTR : 0;
}

struct error *channel_open(const struct bpf_object *bpf, record_handler *handler, void *context,
                           struct channel **result)
{
    AUTO(channel) struct channel *channel = malloc(sizeof(*channel));

    TRY_ALLOC(channel);
    *channel = (struct channel){
        .counters = bpf_object__find_map_fd_by_name(bpf, "counters"),
        .handler = handler,
        .context = context,
        .ring = ring_buffer__new(bpf_object__find_map_fd_by_name(bpf, "events"), on_record, channel, NULL),
    };
    if (!channel->ring)
        return error_errno(errno, "cannot map the event buffer");
    *result = TAKE(channel);
    return NULL;
}

void channel_free(struct channel *channel)
{
    if (channel)
        ring_buffer__free(channel->ring);
    free(channel);
}

int channel_fd(const struct channel *channel)
{
    return ring_buffer__epoll_fd(channel->ring);
}

struct error *channel_wake_on(const struct channel *channel, int fd)
{
    /* libbpf reads this epoll set only in ring_buffer__poll(), which we never call. */
    if (epoll_ctl(channel_fd(channel), EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}))
        return error_errno(errno, "cannot wait for new processes");
    return NULL;
}

struct error *channel_read(struct channel *channel, bool *emptied)
{
    *emptied = ring_buffer__consume(channel->ring) >= 0;
    return TAKE(channel->error);
}

struct error *channel_finish(struct channel *channel)
{
    /* A program may be in mid-event on another CPU, or preempted there. */
    for (int sleeps = 0; sleeps < 1000;) {
        uint64_t counters[COUNTER_COUNT];
        bool emptied;

        TRY(channel_counters(channel, counters));
        TRY(channel_read(channel, &emptied));
        if (!emptied)
            continue;
        for (enum counter outcome = COUNTER_SEEN + 1; outcome < COUNTER_TOOL; outcome++)
            counters[COUNTER_SEEN] -= counters[outcome];
        if (!counters[COUNTER_SEEN])
            break;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        sleeps++;
    }
    return NULL;
}

struct error *channel_counters(const struct channel *channel, uint64_t counters[COUNTER_COUNT])
{
    const uint32_t cpu_count = possible_cpu_count();
    AUTO_FREE uint64_t *per_cpu = calloc(cpu_count, sizeof(*per_cpu));

    TRY_ALLOC(per_cpu);
    for (uint32_t counter = 0; counter < COUNTER_COUNT; counter++) {
        if (bpf_map_lookup_elem(channel->counters, &counter, per_cpu))
            return error_errno(errno, "cannot read the BPF counters");
        counters[counter] = 0;
        for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
            counters[counter] += per_cpu[cpu];
    }
    return NULL;
}
