/* Turns the stacks in a BPF record into frames. */
#pragma once

#include "capture/tracker.h"
#include "symbols/locator.h"
#include "unwind/stack.h"
#include "unwind/walk_rule.h"

struct stack_decoder;

/* `tracker`, which is NULL if no mappings are read, and `locator` must outlive the decoder. */
struct error *stack_decoder_new(const struct bpf_object *bpf, struct tracker *tracker,
                                struct locator *locator, uint32_t max_frames, struct stack_decoder **result);
void stack_decoder_free(struct stack_decoder *decoder);
DEFINE_AUTO(stack_decoder)

/* `rest` is what follows the record. `steps` is as for unwind(). The result is valid until the next call. */
struct error *stack_decoder_decode(struct stack_decoder *decoder, const struct stack_record *record,
                                   struct bytes rest, struct walk_rules *steps, struct stack **result);

/* Lets go of all that was read from a module's files. */
void stack_decoder_forget(struct stack_decoder *decoder, const struct module *module);

/* As chain_decoder_purge(). */
struct error *stack_decoder_purge(struct stack_decoder *decoder, const struct module_listener *listener);
