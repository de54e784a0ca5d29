/*
 * Tells whether a softirq is delivering the packet that the task under it has just sent. A CPU's backlog also
 * holds packets that the kernel put off, or steered from another CPU. Only addresses are compared.
 */
#pragma once

#include "bpf/lib/settings.h"

struct backlog {
    __u64 packet; /* the last that was queued from this CPU */
    __u64 sender;
    bool is_mixed; /* this poll has met another packet; what follows may be a reply to that */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct backlog);
} backlogs SEC(".maps");

static __always_inline struct backlog *backlog_here(void)
{
    return bpf_map_lookup_elem(&backlogs, &(__u32){0});
}

static __always_inline bool may_deliver_for_others(void)
{
    const struct backlog *backlog = backlog_here();

    return !backlog || backlog->is_mixed;
}

SEC("tp_btf/netif_rx")
int on_packet_queued(const __u64 *arguments)
{
    struct backlog *backlog = backlog_here();

    if (backlog) {
        backlog->packet = arguments[0];
        backlog->sender = bpf_get_current_task();
    }
    return 0;
}

SEC("tp_btf/netif_receive_skb")
int on_packet_received(const __u64 *arguments)
{
    struct backlog *backlog = backlog_here();

    if (backlog && (backlog->packet != arguments[0] || backlog->sender != bpf_get_current_task()))
        backlog->is_mixed = true;
    return 0;
}

SEC("tp_btf/napi_poll")
int on_poll_ended(void)
{
    struct backlog *backlog = backlog_here();

    if (backlog)
        *backlog = (struct backlog){0};
    return 0;
}
