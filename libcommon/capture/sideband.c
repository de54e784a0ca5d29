#include "capture/sideband.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/build_id_leak.h"
#include "capture/perf_event.h"

enum {
    RING_SIZE = 256 * 1024, /* some 2,000 records */
    LARGEST_RECORD = PATH_MAX + 256,
};

/* A record that has left its ring, or (with `lost_until`) the mark of a loss. */
struct pending {
    uint64_t time;
    uint64_t sequence;
    uint64_t lost_until;
    void *bytes;
    size_t size;
};

struct sideband {
    const struct target *target;
    int epoll;
    struct perf_events events;
    VECTOR(struct perf_event_mmap_page *) rings; /* by CPU; NULL for none */
    VECTOR(struct pending) pending;
    uint64_t sequence;
    uint64_t horizon;
};

static size_t mapped_size(void)
{
    return (size_t)getpagesize() + RING_SIZE;
}

static void copy_out(const struct perf_event_mmap_page *ring, uint64_t position, void *destination,
                     size_t size)
{
    const uint8_t *data = (const uint8_t *)ring + ring->data_offset;
    const size_t start = position % RING_SIZE, before_wrap = MIN(size, RING_SIZE - start);

    memcpy(destination, data + start, before_wrap);
    memcpy((uint8_t *)destination + before_wrap, data, size - before_wrap);
}

/* Records may be missing from that time until now. */
static struct error *mark_loss(struct sideband *sideband, uint64_t from)
{
    TRY_ALLOC(
        VECTOR_PUSH(&sideband->pending, (struct pending){from, sideband->sequence++, clock_now(), NULL, 0}));
    return NULL;
}

static struct error *empty_ring(struct sideband *sideband, struct perf_event_mmap_page *ring)
{
    const uint64_t tail = ring->data_tail, head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
    uint64_t latest = sideband->horizon;

    for (uint64_t position = tail; position < head;) {
        struct perf_event_header header;

        copy_out(ring, position, &header, sizeof(header));
        TRY_ALLOC(VECTOR_RESERVE(&sideband->pending, sideband->pending.count + 1));
        struct pending pending = {
            .sequence = sideband->sequence++, .bytes = malloc(header.size), .size = header.size};
        TRY_ALLOC(pending.bytes);
        copy_out(ring, position, pending.bytes, pending.size);
        /* Another listener's flag can leak into our records, as ours would into theirs. */
        if (header.type == PERF_RECORD_MMAP2 && !sideband->events.attributes.build_id)
            ((struct perf_event_header *)pending.bytes)->misc &= (uint16_t)~PERF_RECORD_MISC_MMAP_BUILD_ID;
        pending.time = perf_record_parse((struct bytes){pending.bytes, pending.size}).time;
        sideband->pending.items[sideband->pending.count++] = pending;
        /* Once a large record may not have fitted, a smaller one that did proves nothing. */
        if (position - tail <= RING_SIZE - LARGEST_RECORD)
            latest = MAX(latest, pending.time);
        position += header.size;
    }
    __atomic_store_n(&ring->data_tail, head, __ATOMIC_SEQ_CST);

    /* The kernel reports a loss only with its next record, which may be long in coming. */
    if (__atomic_load_n(&ring->data_head, __ATOMIC_SEQ_CST) - tail > RING_SIZE - LARGEST_RECORD)
        return mark_loss(sideband, latest);
    return NULL;
}

static struct error *map_ring(void *context, int cpu, int fd)
{
    struct sideband *sideband = context;
    struct perf_event_mmap_page **ring = &sideband->rings.items[cpu];

    if (*ring) {
        TRY(empty_ring(sideband, *ring));
        munmap(TAKE(*ring), mapped_size());
    }

    void *memory = mmap(NULL, mapped_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED && errno == EPERM)
        return error_advise(error_errno(errno, "cannot map a perf buffer"),
                            "give it CAP_IPC_LOCK, or raise `ulimit -l` or kernel.perf_event_mlock_kb");
    if (memory == MAP_FAILED)
        return error_errno(errno, "cannot map a perf buffer");
    *ring = memory;
    if (epoll_ctl(sideband->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}))
        return error_errno(errno, "cannot wait for mapping records");
    return NULL;
}

struct error *sideband_open(const struct target *target, int epoll, struct sideband **result)
{
    const struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = true,
        .mmap2 = true,
        .build_id = build_id_leak_is_ruled_out(), /* names a file that is gone before we can open it */
        .comm = true,
        .comm_exec = true,
        .task = true,
        .sample_id_all = true,
        .sample_type = PERF_SAMPLE_TIME,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .watermark = true,
        .wakeup_watermark = 1,
    };
    AUTO(sideband) struct sideband *sideband = malloc(sizeof(*sideband));

    TRY_ALLOC(sideband);
    *sideband = (struct sideband){
        .target = target,
        .epoll = epoll,
        .events = {.attributes = attributes,
                   .only_cpu = -1,
                   .purpose = "follow mappings",
                   .on_open = map_ring,
                   .context = sideband},
        .horizon = clock_now(),
    };
    while (sideband->rings.count < possible_cpu_count())
        TRY_ALLOC(VECTOR_PUSH(&sideband->rings, NULL));
    TRY(perf_events_open(&sideband->events));
    *result = TAKE(sideband);
    return NULL;
}

void sideband_free(struct sideband *sideband)
{
    if (!sideband)
        return;
    VECTOR_FOR_EACH (ring, &sideband->rings)
        if (*ring)
            munmap(*ring, mapped_size());
    VECTOR_FOR_EACH (pending, &sideband->pending)
        free(pending->bytes);
    free((void *)sideband->rings.items);
    free(sideband->pending.items);
    perf_events_deinit(&sideband->events);
    free(sideband);
}

/* Until a CPU that has come online has its event, any process may have done anything there. */
static struct error *follow_new_cpus(struct sideband *sideband)
{
    const uint64_t since = target_take_new_cpu(sideband->target, SIDEBAND_EVENTS);

    if (!since)
        return NULL;
    TRY(perf_events_open(&sideband->events));
    return mark_loss(sideband, MAX(since, sideband->horizon));
}

static int by_time(const void *left, const void *right)
{
    const struct pending *a = left, *b = right;

    return COMPARE(a->time, b->time) ?: COMPARE(a->sequence, b->sequence);
}

static struct error *visit(struct pending *pending, const struct sideband_visitor *visitor)
{
    AUTO_FREE void *bytes = TAKE(pending->bytes);

    if (pending->lost_until)
        return visitor->loss(visitor->context, pending->time, pending->lost_until);

    const struct perf_record record = perf_record_parse((struct bytes){bytes, pending->size});
    return record.kind == RECORD_OTHER ? NULL : visitor->record(visitor->context, &record);
}

/*
 * The rings are read one after another, so of the records made meanwhile we may get a later one and miss its
 * cause. Those wait for the next round, by which time whatever led to them is in its ring.
 */
struct error *sideband_drain(struct sideband *sideband, const struct sideband_visitor *visitor,
                             uint64_t *horizon)
{
    const uint64_t now = clock_now();
    struct error *error = NULL;
    size_t done = 0;

    TRY(follow_new_cpus(sideband));
    VECTOR_FOR_EACH (ring, &sideband->rings)
        if (*ring)
            TRY(empty_ring(sideband, *ring));
    VECTOR_SORT(&sideband->pending, by_time);
    while (!error && done < sideband->pending.count && sideband->pending.items[done].time <= now)
        error = visit(&sideband->pending.items[done++], visitor);
    /* Their bytes are freed, and a run that is out of memory drains once more before its report. */
    VECTOR_REMOVE_FIRST(&sideband->pending, done);
    TRY(error);
    *horizon = sideband->horizon = now;
    return NULL;
}

bool sideband_has_waiting(const struct sideband *sideband)
{
    return sideband->pending.count;
}
