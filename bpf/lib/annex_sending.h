/* Where an event's annex is built, and how it gets sent along. */
#pragma once

#include "bpf/lib/annex.h"
#include "bpf/lib/events.h"

#define HAS_LABELS (settings.annex.application || settings.annex.cgroup)
#define HAS_ANNEX (settings.annex.python || HAS_LABELS)

static __always_inline struct annex *annex_in(void *workspace)
{
    return (struct annex *)((char *)workspace + settings.annex.offset);
}

/* As send(), for a record in `workspace` that starts with its header. */
static __always_inline bool send_with_annex(void *workspace, void *record, __u64 size, __u64 value)
{
    if (!HAS_ANNEX)
        return send(record, size, value);

    const struct annex *annex = annex_in(workspace);
    __u64 more = annex->size;

    OPAQUE(more);
    if (more > sizeof(annex->bytes))
        more = 0;
    ((struct event_header *)record)->labels_size = more - annex->python_size;
    bpf_probe_read_kernel((char *)record + size, (__u32)more, annex->bytes);
    return send_or_lose(record, size + more, value, annex->is_urgent);
}
