/* Where an event's trailer is built, and how it gets sent along. */
#pragma once

#include "bpf/lib/events.h"
#include "bpf/lib/trailer.h"

#define HAS_LABELS (settings.trailer.application || settings.trailer.cgroup)
#define HAS_TRAILER (settings.trailer.python || HAS_LABELS)

static __always_inline struct trailer *trailer_in(void *workspace)
{
    return (struct trailer *)((char *)workspace + settings.trailer.offset);
}

/* As send(), for a record in `workspace` that starts with its header. */
static __always_inline bool send_with_trailer(void *workspace, void *record, __u64 size, __u64 value)
{
    if (!HAS_TRAILER)
        return send(record, size, value);

    const struct trailer *trailer = trailer_in(workspace);
    __u64 more = trailer->size;

    OPAQUE(more);
    if (more > sizeof(trailer->bytes))
        more = 0;
    ((struct event_header *)record)->labels_size = more - trailer->python_size;
    bpf_probe_read_kernel((char *)record + size, (__u32)more, trailer->bytes);
    return send_or_lose(record, size + more, value, trailer->is_urgent);
}
