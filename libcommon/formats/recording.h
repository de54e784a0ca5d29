/* Stacks that were written to files, read back so that their raw frames can be named. */
#pragma once

#include <stdio.h>

#include "base/interner.h"
#include "base/map.h"
#include "sample/sample.h"
#include "symbols/raw_frame.h"
#include "symbols/symbolizer.h"

/* Set the first group of members, and leave the rest zero. It must outlive the symbolizer that gets its
 * frames. */
struct recording {
    struct error *(*on_sample)(void *context, struct sample *sample);
    void (*on_error)(void *context, struct error *error); /* which it consumes; reading goes on */
    void *context;
    bool keeps_lines;        /* of frames that have their names already */
    bool labels_leave_stack; /* else "key=value" at the root of folded text is a label, and a frame too */
    bool stays_folded;       /* so a line that has no raw frame need not be taken apart */
    bool passes_fractions;   /* and, if its count is not whole, goes to `passed_through` */

    struct sample_type type; /* its `events` are NULL if no input has said */
    uint64_t start;          /* in nanoseconds since 1970; 0 if unknown */
    uint64_t duration;
    struct text passed_through;

    struct interner strings;
    struct map modules;  /* by interned key and name */
    struct map verbatim; /* named frames, by interned text */
    struct arena arena;
    struct label_set labels; /* for the readers to build a stack in */
    struct stack stack;
};

void recording_deinit(struct recording *recording);

/* Returns the one module with this key and name. */
struct error *recording_module(struct recording *recording, struct bytes key, struct bytes path,
                               const struct module **module);

/* Returns the frame at `offset` in `module`, which has called code in `callee`. */
struct frame recorded_caller(const struct module *module, uint64_t offset, const struct module *callee);

/* Appends to the stack a frame in a file, by an offset inside its instruction; one that is just a name; or
 * one that lives in the arena. */
struct error *recording_push_raw(struct recording *recording, const struct module *module, uint64_t offset);
struct error *recording_push_text(struct recording *recording, struct bytes text);
struct error *recording_push_named(struct recording *recording, const struct named_frame *named);

/* Empties the stack that has been built. */
void recording_drop_stack(struct recording *recording);

/* Hands on the stack that has been built, and empties it. */
struct error *recording_finish_stack(struct recording *recording, const struct weight *weight);
