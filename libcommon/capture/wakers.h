/*
 * Joins each wait with the stack that ended it: the user-space half of bpf/offwaketime.bpf.c.
 *
 * A RECORD_WAKER may come for any wakeup. It counts only once a RECORD_WOKEN with the same time has said that
 * this wakeup ended a wait, and only for the record of that wait, which comes next.
 */
#pragma once

#include "base/map.h"
#include "capture/saved_events.h"
#include "sample/sample.h"
#include "symbols/symbolizer.h"

struct waker_options {
    bool are_taken;
    uint32_t hops; /* to follow beyond the first waker */
    bool hides_kernel_stacks;
};

/* Set the options, and leave the rest zero. */
struct wakers {
    struct waker_options options;
    struct map by_owner; /* the sleepers */
    struct map by_tid;   /* the same, with --chain */
    struct map roles;    /* for find_interrupt() */
    struct stack_link *joined;
    struct stack stack;
    struct label_set labels;
};

void wakers_deinit(struct wakers *wakers);

/* For a RECORD_WAKER of any kind. Changes `stack`. */
struct error *wakers_add_waker(struct wakers *wakers, struct symbolizer *symbolizer,
                               const struct event_record *record, struct stack *stack);

struct error *wakers_add_woken(struct wakers *wakers, const struct event_record *record);

/* Gives the sample of a wait its chain and the labels of its waker, if it has one. They last until the next
 * call. */
struct error *wakers_join(struct wakers *wakers, uint64_t owner, struct sample *sample);

void wakers_forget(struct wakers *wakers, uint64_t owner);

/* As saved_stack_visit(), for each stack that it holds. */
void wakers_visit(const struct wakers *wakers, struct frame_visitor visitor);
