/*
 * Follows Go's runtime from one stack to another.
 *
 * A thread runs Go code on a goroutine's stack, and the scheduler, the collector, C and the vDSO on its own.
 * A function that moves between them has its return address on the stack that it came from. So its rule holds
 * once the stack pointer has been put back there.
 */
#pragma once

#include "runtimes/go/unwind.h"

/* What one walk up a stack has learnt so far. Starts as all zeros. */
struct go_walk {
    bool left_goroutine; /* the thread's goroutine, if it has one, is not the one that called */
    uint8_t forged;      /* bytes by which the next signal's context has had its stack pointer lowered */
    uint64_t system_sp;  /* where the next callback out left the thread's stack; 0 before the first */
};

enum go_advice {
    GO_FOLLOW_RULE,
    GO_CHECK_RULE, /* the stack pointer is only likely, so check the caller that the rule gives */
    GO_AT_CALLER,  /* the state is already the caller's */
    GO_AT_ROOT,
    GO_LOST,
};

struct go_frame {
    enum go_role role;
    const struct rule *rule;
    bool after_call;
    bool has_lost_link; /* a call of its own has overwritten the link register */
};

/* Adjusts `state` for a step out of `frame`, and says how to take it. */
enum go_advice go_switch(struct go_walk *walk, const struct go_frame *frame, struct stack_memory *memory,
                         struct machine_state *state);
