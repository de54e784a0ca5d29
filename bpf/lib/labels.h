/* Reads the labels that an application publishes, and the task's cgroup, into a trailer. */
#pragma once

#include "bpf/runtimes/runtimes.h"

#define MAX_CUSTOM_ELEMENTS 256 /* examined at most; some may be empty */
#define MAX_CGROUP_NAME 256

/* Version 1 of the custom-labels ABI. */
struct custom_label {
    __u64 key_size;
    __u64 key; /* 0 in an element that is not in use */
    __u64 value_size;
    __u64 value;
};

struct custom_walk {
    struct task_struct *other;
    struct trailer *trailer;
    __u64 storage;
};

static long add_custom_label(__u32 index, struct custom_walk *walk)
{
    struct custom_label label;

    if (!read_user(walk->other, &label, sizeof(label), walk->storage + sizeof(label) * index)) {
        trailer_add_word(walk->trailer, CHUNK_DAMAGE, 0);
        return 1;
    }
    if (index == MAX_CUSTOM_ELEMENTS || (label.key && walk->trailer->labels >= MAX_RAW_LABELS)) {
        trailer_add_word(walk->trailer, CHUNK_MORE, 0);
        return 1;
    }
    if (label.key)
        trailer_add_label(walk->other, walk->trailer, (struct user_bytes){label.key, label.key_size},
                          (struct user_bytes){label.value, label.value_size});
    return 0;
}

static __always_inline void add_custom_labels(struct task_struct *other, struct trailer *trailer,
                                              __u64 address)
{
    struct user_bytes set; /* whose size counts elements */

    if (!address)
        return;
    if (read_user(other, &set, sizeof(set), address))
        bpf_loop(set.size <= MAX_CUSTOM_ELEMENTS ? (__u32)set.size : MAX_CUSTOM_ELEMENTS + 1,
                 add_custom_label, &(struct custom_walk){other, trailer, set.address}, 0);
    else
        trailer_add_word(trailer, CHUNK_DAMAGE, 0);
}

/* OpenTelemetry's thread context. Its attributes follow. */
struct otel_record {
    __u8 ids[24];
    __u8 is_valid; /* only if exactly 1 */
    __u8 trace_flags;
    __u16 attributes_size;
};

static __always_inline void add_otel_context(struct task_struct *other, struct trailer *trailer,
                                             __u64 address, struct process_info *info)
{
    struct otel_record record;

    if (!address)
        return;
    if (!read_user(other, &record, sizeof(record), address))
        trailer_add_word(trailer, CHUNK_DAMAGE, 0);
    if (record.is_valid != 1)
        return;
    trailer_add_user(other, trailer, CHUNK_OTEL_IDS, (struct user_bytes){address, sizeof(record.ids)},
                     sizeof(record.ids));
    if (!record.attributes_size)
        return;
    trailer_add_user(other, trailer, CHUNK_OTEL_ATTRIBUTES,
                     (struct user_bytes){address + sizeof(record), record.attributes_size}, MAX_CHUNK_SIZE);
    trailer->is_urgent = !info->has_woken;
}

static __always_inline void add_application_labels(struct task_struct *other, struct trailer *trailer,
                                                   struct task_struct *task, struct process_info *info)
{
    const __u64 thread_pointer = arch_thread_pointer(task);

    trailer_add_word(trailer, CHUNK_LOCATED, info->id);
    if (!task->mm)
        return;
    add_otel_context(other, trailer,
                     read_thread_local(other, thread_pointer, info->is_musl, &info->otel_context), info);
    add_custom_labels(other, trailer,
                      read_thread_local(other, thread_pointer, info->is_musl, &info->custom_labels));
    add_runtime_labels(other, trailer, task, info);
}

struct cgroup_walk {
    struct trailer *trailer;
    __u64 cgroup;
};

/* Names go with each event, because a container's cgroup may be gone before user space could look it up. */
static long add_cgroup_name(__u32 turn __attribute__((unused)), struct cgroup_walk *walk)
{
    const struct cgroup *cgroup = (const struct cgroup *)walk->cgroup;
    struct chunk *chunk = chunk_begin(walk->trailer, CHUNK_CGROUP);

    walk->cgroup = (__u64)BPF_CORE_READ(cgroup, self.parent, cgroup);
    if (!chunk || !BPF_CORE_READ(cgroup, self.parent))
        return 1;

    const long size = bpf_probe_read_kernel_str(chunk + 1, MAX_CGROUP_NAME, BPF_CORE_READ(cgroup, kn, name));
    chunk->size = size > 0 ? (__u32)size - 1 : 0;
    chunk_end(walk->trailer, chunk, chunk->size);
    return 0;
}

/* Adds the section of labels. `info` is NULL if the process has none. */
static __always_inline void add_labels(struct task_struct *other, struct trailer *trailer,
                                       struct task_struct *task, struct process_info *info)
{
    section_begin(trailer);
    if (settings.trailer.cgroup_labels)
        bpf_loop(MAX_CGROUP_DEPTH, add_cgroup_name,
                 &(struct cgroup_walk){trailer, (__u64)BPF_CORE_READ(task, cgroups, dfl_cgrp)}, 0);
    if (info && settings.trailer.application_labels) {
        add_application_labels(other, trailer, task, info);
        if (trailer->is_urgent)
            info->has_woken = true;
    }
    section_end(trailer, TAG_LABELS);
}
