/* Times calls, and adds each to a histogram, or sends it with its labels. */
#define UPROBE_MAY_SLEEP 0
#include "bpf/probe/timed_calls.h"

enum {
    MAX_RACES = 8, /* for the maximum, each of which a longer call has won */
};

const volatile struct latency_settings latency;

/* User space empties them word by word, so that no call is lost between two reports. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct histogram);
} histograms SEC(".maps");

/* Global, so that the verifier goes through it once. */
__noinline int add_to_histogram(__u32 index, __u64 value)
{
    struct histogram *histogram = bpf_map_lookup_elem(&histograms, &index);
    __u64 bucket = histogram_bucket(value);

    OPAQUE(bucket);
    if (!histogram || bucket >= HISTOGRAM_BUCKETS)
        return 0;
    for (int i = 0; i < MAX_RACES; i++) {
        const __u64 max = *(volatile __u64 *)&histogram->max;

        if (value <= max || __sync_val_compare_and_swap(&histogram->max, max, value) == max)
            break;
    }
    __sync_fetch_and_add(&histogram->total, value);
    __sync_fetch_and_add(&histogram->counts[bucket], 1);
    count(COUNTER_IN_KERNEL, 1);
    return 0;
}

static __always_inline void send_call(const struct hit *hit, __u64 start, __u64 end)
{
    void *workspace = workspace_claim();

    if (!workspace) {
        count(COUNTER_NO_WORKSPACE, 1);
        return;
    }

    struct call_section *own = begin_call_section(workspace, CALL_ENDED, 1);
    own->pair = hit->site->pair;
    own->start = start;
    own->end = end;
    describe_event(&record_in(workspace)->header, hit->task);
    take_trailer((struct stack_source){0}, workspace, hit->task);
    send_record(workspace, 0);
    workspace_release(workspace);
}

static __always_inline void on_probe(const struct hit *hit,
                                     struct stack_source source __attribute__((unused)))
{
    const struct call call = identify_call(hit);
    struct pending_call pending = {0};

    if (hit->site->role == ROLE_SAVE_ENTRY) {
        begin_call(hit, &call, &pending);
        return;
    }

    const __u64 now = bpf_ktime_get_ns();
    follow_tail_call(hit, &call, &pending);
    if (hit->site->role == ROLE_TAIL_CALL || !end_call(hit, &call, &pending))
        return;
    count(COUNTER_SEEN, 1);
    if (latency.sends_calls)
        send_call(hit, pending.start, now);
    else
        add_to_histogram(latency.by_function ? call.pair : 0,
                         latency_scaled(now - pending.start, &latency.scale));
}
