/* Turns the sections of a BPF record into one stack: the kernel's frames, the native ones, and the runtimes'.
 */
#pragma once

#include "capture/chain_decoder.h"
#include "capture/outer_pages.h"
#include "capture/tracker.h"
#include "runtimes/runtime.h"
#include "unwind/unwinder.h"

/* A record's sections, by tag; all zeros where it has none. */
struct sections {
    struct bytes by_tag[RUNTIME_TAG(RUNTIME_COUNT)];
};

/* Set the first group of members, and then call stack_decoder_init(). All zeros may be deinitialized. */
struct stack_decoder {
    struct tracker *tracker; /* NULL if no mappings are read */
    struct symbolizer *symbolizer;
    const struct runtimes *runtimes;
    uint32_t max_frames;
    bool hides_tracer;
    struct large_frame_set *large_frames; /* that BPF reads; NULL if it does not */

    struct unwind_cache *cache;
    struct frame_setup_cache setups;
    struct jit_entry_cache jit_entries;
    struct chain_decoder *chains;
    struct outer_pages outer_pages;
    struct stack stack;
};

struct error *stack_decoder_init(struct stack_decoder *decoder, const struct bpf_object *bpf,
                                 struct locator *locator);
void stack_decoder_deinit(struct stack_decoder *decoder);

/* Leaves the result in the decoder's `stack`. `steps` is as for unwind(). */
struct error *stack_decoder_decode(struct stack_decoder *decoder, const struct event_header *header,
                                   const struct stack_section *stacks, const struct sections *sections,
                                   struct walk_rules *steps);

/* Finds the address space that a process had at `time`; NULL if that is not known. */
struct error *stack_decoder_address_space(const struct stack_decoder *decoder, uint32_t pid, uint64_t time,
                                          const struct address_space **space);

/* Has each runtime name its generated code. */
struct error *stack_decoder_name_generated(const struct stack_decoder *decoder, uint32_t pid,
                                           const struct address_space *space, struct time_span when,
                                           struct stack *stack);
