/* The user-space half of bpf/lib/counts.h: gives stacks their slots, and collects what BPF has added to them.
 */
#pragma once

#include "capture/saved_events.h"
#include "capture/stack_decoder.h"
#include "sample/pipeline.h"

struct count_slots;

/* Before `bpf` is loaded: makes room for about so many stacks. */
struct error *count_slots_configure(struct bpf_object *bpf, uint32_t stacks, struct count_settings *settings);

/* `decoder` must outlive the slots. */
struct error *count_slots_new(const struct bpf_object *bpf, struct stack_decoder *decoder,
                              struct count_slots **result);
void count_slots_free(struct count_slots *slots);
DEFINE_AUTO(count_slots)

/* Has BPF count events like this one itself from now on, if it can and there is room. `steps` has one for
 * each native user frame, if those were unwound from the section's copy; else none. */
struct error *count_slots_learn(struct count_slots *slots, const struct stack_section *stacks,
                                const struct sample *sample, const struct walk_rules *steps);

/* Hands over what was added since the last call, and frees the slots that have gone quiet. */
struct error *count_slots_collect(struct count_slots *slots, struct pipeline *pipeline);

/* As saved_event_mark(), for each. */
void count_slots_mark(const struct count_slots *slots);
