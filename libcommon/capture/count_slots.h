/* The user-space half of bpf/lib/counts.h: gives stacks their cells, and collects what BPF has added to them.
 */
#pragma once

#include "capture/capture.h"
#include "capture/saved_event.h"

struct count_slots;

/* Before `bpf` is loaded: makes room for about so many stacks. */
struct error *count_slots_configure(struct bpf_object *bpf, uint32_t stacks, struct count_settings *settings);

/* `capture` must outlive the cells. */
struct error *count_slots_new(const struct bpf_object *bpf, struct capture *capture,
                              struct count_slots **result);
void count_slots_free(struct count_slots *cells);
DEFINE_AUTO(count_slots)

/* Has BPF count this event's like itself from now on, if it can and there is room.
 * `steps` is as for rule_cache_teach(). */
struct error *count_slots_learn(struct count_slots *cells, const struct stack_record *record,
                                const struct event_labels *labels, const struct stack *stack,
                                const struct walk_rules *steps);

/* `event` is NULL if its code was replaced while BPF was counting,
 * so that the weight may be another stack's. */
typedef struct error *cell_visitor(void *context, const struct saved_event *event,
                                   const struct weight *weight);

/* Visits what was added since the last call, and frees the cells that have gone quiet. */
struct error *count_slots_collect(struct count_slots *cells, cell_visitor *visit, void *context);

/* As saved_event_mark(), for each. */
void count_slots_mark(const struct count_slots *cells);
