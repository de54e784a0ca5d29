/*
 * A thread's registers and user stack, as BPF copies them and the unwinder reads them.
 *
 * Nearly every stack fits in its record. Two things serve one that does not. User space tells BPF where it
 * has met large frames, and the copy leaves out their insides. What still does not fit is sent ahead of the
 * record, as outer pages. The unwinder reads only what was copied at the event, so news of a large frame that
 * is stale or half written can truncate a stack, but never give a wrong one.
 */
#pragma once

#include "bpf/abi/runtimes/runtimes.h"

enum {
    MAX_STACK_SPANS = 24,
    MAX_LARGE_FRAMES = 4, /* on one stack */
    LARGE_FRAME_SETS = 256,
};

struct stack_span {
    __u64 address;
    __u64 size;
};

struct large_frame {
    struct stack_span
        inside;           /* whole pages that the unwinder does not need; all zeros if there is no frame */
    __u64 return_slot;    /* the frame is taken to be there while this holds its ... */
    __u64 return_address; /* ... return address; both are 0 until that has been seen */
};

/* Those of one stack, innermost first. Stacks whose tops hash alike share a set. */
struct large_frame_set {
    struct large_frame frames[MAX_LARGE_FRAMES];
};

static inline __u32 large_frame_set_of(__u64 top)
{
    return (__u32)(top * 0x9e3779b97f4a7c15 >> 32) % LARGE_FRAME_SETS;
}

/* Followed by the bytes of its spans, back to back. */
struct stack_copy {
    struct registers registers;
    struct runtime_stacks runtimes;
    __u64 top;                  /* the root of the stack lies just below this; 0 if that is not known */
    __u64 limit;                /* where the copy stopped for lack of room; 0 if it did not */
    __u64 may_be_at_breakpoint; /* it has met uprobes, and this event is not one */
    __u64 beyond_limit;         /* how far it is from there to the top; 0 if that is not known */
    __u64 full_top;             /* what `top` would be, for a stack that does not fit; else 0 */
    __u64 outer_id;             /* of the outer pages that go on from the limit to the top; 0 if none do */
    __u32 size;                 /* of all spans together */
    __u32 span_count;
    __u32 is_split; /* for BPF's own walk: there is more to read than the first span */
    __u16 gap_count;
    __u16 gaps_passed;                        /* by BPF, as it copies */
    struct stack_span spans[MAX_STACK_SPANS]; /* what could be read */
    struct stack_span gaps[MAX_LARGE_FRAMES]; /* what was left out */
};
