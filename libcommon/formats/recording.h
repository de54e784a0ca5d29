/* Stacks that were written to files, read back to be named and shown. */
#pragma once

#include <stdio.h>

#include "base/interner.h"
#include "base/map.h"
#include "sample/sample.h"
#include "symbols/raw_frame.h"
#include "symbols/symbolizer.h"

#define LARGEST_UNPACKED_RECORDING (UINT64_C(1) << 30)

/* Set the first group of members, and leave the rest zero. It must outlive the symbolizer that gets its
 * frames. */
struct recording {
    struct error *(*on_sample)(void *context, struct sample *sample);
    void (*on_error)(void *context, struct error *error); /* which it consumes; reading goes on */
    void *context;
    bool keeps_lines;        /* of frames that have their names already */
    bool drops_inlined;      /* the same */
    bool keeps_nameless;     /* frames as they read, unless they were recorded raw */
    bool labels_leave_stack; /* else "key=value" at the root of folded text is a label, and a frame too */
    bool stays_folded;       /* so its frames keep their annotations */
    bool needs_frames;       /* even then; else a line that has no raw frame is not taken apart */
    bool passes_fractions;   /* such a line, if its count is not whole, goes to `passed_through` */
    const char *wanted_type; /* of a pprof file's sample types; NULL for its default */

    struct sample_type type; /* its `events` are NULL if no input has said */
    uint64_t start;          /* in nanoseconds since 1970; 0 if unknown */
    uint64_t duration;       /* the sum of the reports' */
    uint64_t end;            /* the latest of theirs */
    struct time_span timed;  /* from the first sample that has a time to the last; or zeros */
    uint64_t lost;           /* when it was recorded */
    bool is_mixed;           /* samples of another type were handed on before that was known */
    bool has_false_stacks;   /* some lines of a file of another kind happened to end in a number */
    struct text passed_through;

    struct interner strings;
    struct map modules;  /* by interned key and name */
    struct map verbatim; /* named frames, by interned text */
    struct interner frame_keys;
    struct map frames; /* named ones, by the number of their key */
    struct text key;
    struct arena arena;
    struct label_set labels; /* for the readers to build a stack in */
    struct stack stack;
    VECTOR(struct symbol) inlined; /* that wait for their frame */
};

void recording_deinit(struct recording *recording);

/* Appends all that is left of `file`. */
struct error *recording_read_rest(FILE *file, struct text *text);

/* Fails if samples of this type cannot be added to the earlier ones. */
struct error *recording_set_type(struct recording *recording, const struct sample_type *type);

/* Enters the time that a report covers. `start` is 0 if it is not known. */
void recording_cover(struct recording *recording, uint64_t start, uint64_t duration);

/* Returns the time that all cover: on a timeline from first to last, and otherwise as if end to end. */
struct time_span recording_covers(const struct recording *recording);

/* Returns the one copy of this string, or NULL if memory ran out. */
const char *recording_string(struct recording *recording, struct bytes bytes);

/* The reverse of symbol_title(), if the function's file is known. */
struct error *recording_split_title(struct recording *recording, struct symbol *symbol);

/* Returns the one module with this key and name. */
struct error *recording_module(struct recording *recording, struct bytes key, struct bytes path,
                               const struct module **module);

/* Returns the frame at `offset` in `module`, which has called code in `callee`. */
struct frame recorded_caller(const struct module *module, uint64_t offset, const struct module *callee);

/* Appends to the stack a frame in a file, by an offset inside its instruction; or one that lives in the
 * arena. */
struct error *recording_push_raw(struct recording *recording, const struct module *module, uint64_t offset);
struct error *recording_push_named(struct recording *recording, const struct named_frame *named);

/* Appends a copy of a frame, with the inlined functions that were pushed just before it. Their strings are
 * from recording_string(), so that equal frames become one. */
struct error *recording_push_inlined(struct recording *recording, struct symbol symbol);
struct error *recording_push_frame(struct recording *recording, const struct named_frame *named);

/* Makes the stack that has been built the first link in the chain of a new one. So a chain is read from its
 * far end. */
struct error *recording_link_stack(struct recording *recording, struct waker waker);

/* Whether a flat list of frames with so many LINK_MARKs can be a chain of wakers. */
static inline bool is_chain_length(size_t marks)
{
    return marks % 2 && marks <= MOST_LINKS;
}

/* Empties the stack that has been built. */
void recording_drop_stack(struct recording *recording);

/* Hands on the stack that has been built, and keeps it. `span` is zeros if the time is not known. */
struct error *recording_add_stack(struct recording *recording, const struct weight *weight,
                                  struct time_span span);
