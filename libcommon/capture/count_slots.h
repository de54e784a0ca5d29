/* The user-space half of bpf/lib/counts.h: gives stacks their slots, and collects what BPF has added to them.
 */
#pragma once

#include "capture/label_reader.h"
#include "capture/saved_events.h"
#include "capture/stack_decoder.h"
#include "sample/pipeline.h"

struct count_slots;

/* Before `bpf` is loaded: makes room for about so many stacks. */
struct error *count_slots_configure(struct bpf_object *bpf, uint32_t stacks, struct count_settings *settings);

/* `decoder` and `labels` must outlive the slots. */
struct error *count_slots_new(const struct bpf_object *bpf, struct stack_decoder *decoder,
                              struct label_reader *labels, struct count_slots **result);
void count_slots_free(struct count_slots *slots);
DEFINE_AUTO(count_slots)

/* Has BPF count events like this one itself from now on, if it can and there is room. `steps` has one for
 * each native user frame, if those were unwound from the section's copy; else none. */
struct error *count_slots_learn(struct count_slots *slots, const struct stack_section *stacks,
                                const struct sample *sample, const struct walk_rules *steps);

/* Takes a RECORD_SLOT_WEIGHT. Events that are close in time are handed over together. */
struct error *count_slots_add(struct count_slots *slots, const struct event_record *record,
                              struct pipeline *pipeline);

/* Hands over what was added since the last call, and frees the slots that have gone quiet. */
struct error *count_slots_collect(struct count_slots *slots, struct pipeline *pipeline);

/* From now on, a slot that has refs stays open however quiet it is. */
void count_slots_keep_held(struct count_slots *slots);

/* Returns the event of the slot with that number; NULL if it has none, or its code has been replaced. */
const struct saved_event *count_slots_event(const struct count_slots *slots, uint64_t index);

/* As saved_stack_visit(), for each. */
void count_slots_visit(const struct count_slots *slots, struct frame_visitor visitor);
