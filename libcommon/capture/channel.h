/* The user-space half of bpf/lib/events.h: the ring buffer, the workspaces and the counters. */
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"
#include "base/reader.h"
#include "bpf/abi/records.h"

enum {
    LARGEST_RING = 128 << 20,
};

struct channel_needs {
    uint64_t events_per_second; /* the highest rate expected, which sizes the ring */
    uint64_t buffer_size;       /* if not 0, overrides that size */
    uint32_t record_offset;     /* in a workspace, if the tool keeps variables there; else 0 */
    uint32_t tool_section_size; /* in whole words, with its header */
    uint32_t spare_workspaces;  /* for programs that are preempted, or interrupted by another of ours */
    bool wakes_early;
    uint64_t wake_interval; /* as in channel_settings */
};

/* Returns a `buffer_size` for events of no known rate: so many MiB for each eight CPUs. */
uint64_t channel_size_by_cpus(uint64_t mebibytes);

/* Returns the most that a `buffer_size` is granted: LARGEST_RING, or less for the limit on memory. */
uint64_t channel_largest_size(void);

/* Before `bpf` is loaded: sizes the buffers, and finishes the settings to match. */
struct error *channel_configure(struct bpf_object *bpf, const struct channel_needs *needs,
                                struct capture_settings *all);

typedef struct error *record_handler(void *context, struct bytes record);

struct channel;

struct error *channel_open(const struct bpf_object *bpf, record_handler *handler, void *context,
                           struct channel **result);
void channel_free(struct channel *channel);
DEFINE_AUTO(channel)

/* Returns a descriptor that becomes readable when the buffer starts to fill. */
int channel_fd(const struct channel *channel);

/* Makes that descriptor readable also while `fd` is. */
struct error *channel_wake_on(const struct channel *channel, int fd);

/* Hands waiting records to the handler. It stops early, with `emptied` false, rather than run on under a
 * flood. */
struct error *channel_read(struct channel *channel, bool *emptied);

/* Once BPF takes no new events: reads until each one that it has counted is accounted for. */
struct error *channel_finish(struct channel *channel);

/* Sums BPF's counters over the CPUs. */
struct error *channel_counters(const struct channel *channel, uint64_t counters[COUNTER_COUNT]);
