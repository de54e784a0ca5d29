/* The user-space half of bpf/trace.bpf.c: makes the message of each event out of its probe's values. */
#pragma once

#include "bpf/abi/probe_records.h"
#include "capture/capture.h"
#include "probe/message.h"
#include "probe/plan.h"

/* All zeros may be deinitialized. */
struct probe_events {
    const struct plan *plan;
    uint32_t string_slot_size;

    const struct stack_decoder *stacks; /* these are of the event in hand */
    const struct event_header *header;
    struct text message;
    struct message_values values;
};

/* Before the tool's BPF is loaded: fits its `settings`, and the request, to the plan. */
void probe_events_init(struct probe_events *events, const struct plan *plan, uint32_t string_size,
                       struct probe_settings *settings, struct capture_request *request);
void probe_events_deinit(struct probe_events *events);
