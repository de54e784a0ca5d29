/* Reads the pprof labels of the goroutine that a thread is running. */
#pragma once

#include "bpf/lib/trailer.h"
#include "bpf/runtimes/go.h"

/* Until Go 1.23 they are a map[string]string. */
struct go_map {
    __u64 count;
    __u8 flags;
    __u8 bucket_bits;
    __u8 unused[6];
    __u64 buckets;
    __u64 old_buckets; /* half as many; they hold some entries while the map grows */
};

enum {
    GO_BUCKET_SLOTS = 8,
    GO_LEAST_LIVE_TAG = 5,
    GO_MAX_BUCKETS = 16, /* examined at most, in each array and in each chain */
};

struct go_bucket {
    __u8 tags[GO_BUCKET_SLOTS];
    struct user_bytes keys[GO_BUCKET_SLOTS];
    struct user_bytes values[GO_BUCKET_SLOTS];
    __u64 overflow;
};

struct go_label_walk {
    struct task_struct *other;
    struct trailer *trailer;
    __u64 array;  /* of pairs, or of buckets */
    __u64 bucket; /* in a chain */
    __u64 tags;
};

static __always_inline long add_go_label(const struct go_label_walk *walk, __u64 key_address,
                                         __u64 value_address)
{
    struct user_bytes key, value;

    if (walk->trailer->labels >= MAX_RAW_LABELS) {
        trailer_add_word(walk->trailer, CHUNK_MORE, 0);
        return 1;
    }
    if (!read_user(walk->other, &key, sizeof(key), key_address) ||
        !read_user(walk->other, &value, sizeof(value), value_address)) {
        trailer_add_word(walk->trailer, CHUNK_DAMAGE, 0);
        return 1;
    }
    trailer_add_label(walk->other, walk->trailer, key, value);
    return 0;
}

static long add_go_pair(__u32 index, struct go_label_walk *walk)
{
    const __u64 pair = walk->array + 2 * sizeof(struct user_bytes) * index;

    return add_go_label(walk, pair, pair + sizeof(struct user_bytes));
}

/* One iteration for each slot of each bucket in a chain. */
static long add_go_slot(__u32 turn, struct go_label_walk *walk)
{
    const __u64 slot = turn % GO_BUCKET_SLOTS;

    if (turn && !slot)
        walk->bucket = read_user_word(walk->other, walk->bucket + offsetof(struct go_bucket, overflow));
    if (!walk->bucket)
        return 1;
    if (!slot)
        walk->tags = read_user_word(walk->other, walk->bucket);
    if ((__u8)(walk->tags >> 8 * slot) < GO_LEAST_LIVE_TAG)
        return 0;
    return add_go_label(walk,
                        walk->bucket + offsetof(struct go_bucket, keys) + slot * sizeof(struct user_bytes),
                        walk->bucket + offsetof(struct go_bucket, values) + slot * sizeof(struct user_bytes));
}

static long add_go_chain(__u32 index, struct go_label_walk *walk)
{
    walk->bucket = walk->array + sizeof(struct go_bucket) * index;
    bpf_loop(GO_MAX_BUCKETS * GO_BUCKET_SLOTS, add_go_slot, walk, 0);
    return walk->trailer->labels >= MAX_RAW_LABELS;
}

static __always_inline void add_go_map(struct go_label_walk *walk, __u64 address)
{
    struct go_map map;

    if (!address || !read_user(walk->other, &map, sizeof(map), address))
        return;

    const __u32 buckets = 1U << (map.bucket_bits < 5 ? map.bucket_bits : 5);
    walk->array = map.buckets;
    bpf_loop(buckets < GO_MAX_BUCKETS ? buckets : GO_MAX_BUCKETS, add_go_chain, walk, 0);
    walk->array = map.old_buckets;
    bpf_loop(map.old_buckets ? buckets / 2 : 0, add_go_chain, walk, 0);
}

/* They are the goroutine's also while the thread is in the runtime, in C or in a signal handler. */
static __always_inline void add_go_labels(struct task_struct *other, struct trailer *trailer,
                                          struct task_struct *task, const struct process_info *info)
{
    const struct pt_regs *saved = (const struct pt_regs *)bpf_task_pt_regs(task);
    const __u64 goroutine =
        go_find_goroutine(other, go_thread_pointer(other, info, arch_thread_pointer(task)),
                          arch_go_register(saved), arch_stack_pointer(saved));
    const __u64 labels = goroutine ? read_user_word(other, goroutine + info->runtimes.go.labels_offset) : 0;
    if (!labels)
        return;

    /* Declared only now, to reuse go_find_goroutine()'s stack: Linux 6.1 leaves offcputime no stack to
     * spare. */
    struct go_label_walk walk = {.other = other, .trailer = trailer};
    struct user_bytes slice;

    if (info->runtimes.go.labels_are_map) {
        add_go_map(&walk, read_user_word(other, labels));
    } else if (read_user(other, &slice, sizeof(slice), labels)) {
        walk.array = slice.address;
        bpf_loop(slice.size <= MAX_RAW_LABELS ? (__u32)slice.size : MAX_RAW_LABELS + 1, add_go_pair, &walk,
                 0);
    }
}
