/* Puts an interpreter's frames in the places of the native frames that were evaluating them. */
#pragma once

#include "bpf/abi/runtimes/interpreted.h"
#include "runtimes/frame_names.h"
#include "runtimes/runtime.h"

/* The two `truncations` of a runtime that merges in this way. */
enum {
    INTERPRETED_CUT,    /* its frames were more than a record holds */
    INTERPRETED_UNREAD, /* its loop was running, but not all of its frames were found */
};

#define INTERPRETED_TRUNCATIONS(language)                                        \
    {{language " frames", "they were more than the 32 KiB that an event holds"}, \
     {language " frames unread", "the interpreter was running, but not all of its frames were found"}}

/* The frames of the event in hand, from the innermost out. Starts as zeros, but for `runtime`. */
struct interpreted_stack {
    enum runtime_id runtime;
    struct frame_names names; /* of all events */
    struct frames frames;
    VECTOR(size_t) call_ends; /* for each call of the evaluation loop, where its frames end among those */
    bool is_cut;              /* outer frames are missing */
    bool is_full;             /* its section had no room for more */
    struct frames merged;
};

void interpreted_stack_deinit(struct interpreted_stack *interpreted);

/* Empties it, for the frames in `section`. */
void interpreted_stack_begin(struct interpreted_stack *interpreted, struct bytes section);

/* Takes the next chunk of a section. False at its end. */
bool chunk_next(struct reader *section, struct chunk *chunk, struct reader *contents);

/* `path` is empty for a function that has no source file, and `line` is 0 if it is not known. */
struct symbol interpreted_symbol(const char *name, const char *path, uint32_t line, enum code_origin origin);

struct error *interpreted_stack_add(struct interpreted_stack *interpreted, struct symbol function);

/* Says that the frames since the last such call ran in one call of the evaluation loop. */
struct error *interpreted_stack_end_call(struct interpreted_stack *interpreted);

/* Returns how many native frames, from `frames[0]` outwards, are one call of the evaluation loop: 0 if that
 * frame is no part of one. `count` is at least 1. */
typedef size_t evaluator_matcher(void *context, const struct frame *frames, size_t count);

/* Keeps the innermost `max_frames` of the user frames that result. A stack that has an interpreter's loop
 * without its frames is no longer whole. */
struct error *interpreted_stack_merge(struct interpreted_stack *interpreted, evaluator_matcher *match,
                                      void *context, uint32_t max_frames, struct stack *stack);

/* The last part of that, for a runtime that adds more frames afterwards. */
void interpreted_stack_limit_depth(const struct interpreted_stack *interpreted, uint32_t max_frames,
                                   struct stack *stack);
