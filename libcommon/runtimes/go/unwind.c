#include "runtimes/go/go_switch.h"

#include "runtimes/go/frames.h"

static bool on_goroutine(const struct go_stacks *go, uint64_t sp)
{
    return sp >= go->low && sp < go->high;
}

static enum go_advice back_to_goroutine(const struct go_stacks *go, __u64 *sp)
{
    *sp = go->saved_sp;
    return on_goroutine(go, *sp) ? GO_FOLLOW_RULE : GO_LOST;
}

/*
 * If it was called on the thread's stack, it stays there and makes no call. Otherwise what lies above it is
 * left over from earlier calls, and would pass for a caller.
 */
static enum go_advice leave_systemstack(const struct go_frame *frame, const struct go_stacks *go,
                                        uint64_t system_sp, __u64 *sp)
{
    if (system_sp - *sp <= go_assembly.systemstack_reach)
        return back_to_goroutine(go, sp);
    return frame->after_call || !system_sp ? GO_LOST : GO_CHECK_RULE;
}

/* The goroutine's saved registers tell only of the innermost call to C. These slots tell of each. */
static enum go_advice leave_asmcgocall(const struct go_stacks *go, struct stack_memory *memory, __u64 *sp)
{
    for (size_t i = 0; i < ARRAY_SIZE(go_assembly.asmcgocall_slots); i++) {
        uint64_t depth, goroutine;

        if (!stack_memory_read(memory, *sp + go_assembly.asmcgocall_slots[i].depth, &depth) ||
            !stack_memory_read(memory, *sp + go_assembly.asmcgocall_slots[i].goroutine, &goroutine))
            continue;
        if (goroutine && goroutine == go->goroutine && on_goroutine(go, go->high - depth)) {
            *sp = go->high - depth;
            return GO_CHECK_RULE;
        }
        if (!goroutine && depth > *sp && depth - *sp <= go_assembly.asmcgocall_reach) {
            *sp = depth;
            return GO_CHECK_RULE;
        }
    }
    return GO_LOST;
}

/* Its frame on the goroutine's stack is a forgery that hides the C callers.
 * The real one holds a link. */
static enum go_advice leave_cgocallback(struct go_walk *walk, uint64_t system_sp, struct stack_memory *memory,
                                        __u64 *sp)
{
    *sp = system_sp;
    return stack_memory_read(memory, system_sp + go_assembly.cgocallback_link, &walk->system_sp)
               ? GO_CHECK_RULE
               : GO_LOST;
}

static enum go_advice resume_saved_state(const struct go_stacks *go, struct machine_state *state)
{
    state->registers.value[REGISTER_PC] = go->saved_pc;
    state->registers.value[REGISTER_SP] = go->saved_sp;
#if ARCH_HAS_LINK_REGISTER
    state->registers.value[REGISTER_RETURN] = go->saved_link;
    state->unknown &= ~(1ULL << REGISTER_RETURN);
#endif
    return on_goroutine(go, go->saved_sp) ? GO_AT_CALLER : GO_LOST;
}

/* For a function with no frame, which saves its way back in the goroutine before it makes a call. */
static enum go_advice leave_before_switch(const struct go_frame *frame, const struct go_stacks *go,
                                          struct machine_state *state)
{
    return frame->has_lost_link ? resume_saved_state(go, state) : GO_FOLLOW_RULE;
}

/* Newstack runs the scheduler if it was asked to preempt, and then morestack is as far as the stack goes. */
static enum go_advice leave_morestack(const struct go_walk *walk, const struct go_stacks *go,
                                      struct machine_state *state)
{
    return walk->left_goroutine || (go->system_sp && !go->goroutine) ? GO_AT_ROOT
                                                                     : resume_saved_state(go, state);
}

/*
 * The frame pointer still marks the frame, once the prologue has set it. That is certain at a call; and when
 * it agrees with the register where the callers of the vDSO keep their stack pointer.
 */
static enum go_advice undo_move(const struct go_frame *frame, struct machine_state *state)
{
    uint64_t fp, sp, kept;

    if (machine_state_get(state, REGISTER_FP, &fp) && go_frame_base(frame->rule, fp, &sp) &&
        (frame->after_call || (machine_state_get(state, go_assembly.vdso_sp_register, &kept) && kept == sp)))
        state->registers.value[REGISTER_SP] = sp;
    return GO_CHECK_RULE;
}

enum go_advice go_switch(struct go_walk *walk, const struct go_frame *frame, struct stack_memory *memory,
                         struct machine_state *state)
{
    const struct go_stacks *go = &memory->copy->go;
    const uint64_t system_sp = walk->system_sp ? walk->system_sp : go->system_sp;
    __u64 *sp = &state->registers.value[REGISTER_SP];
    const bool at_home = on_goroutine(go, *sp);

    switch (frame->role) {
    case GO_ORDINARY:
    case GO_INJECTED:
        break;
    case GO_FORGING: /* it makes its one call after moving the stack pointer, and before moving the rest */
        walk->forged = frame->after_call ? ARCH_STACK_ALIGNMENT : 0;
        break;
    case GO_SCHEDULER:
        walk->left_goroutine = true;
        break;
    case GO_MOVES_SP:
        return undo_move(frame, state);
    case GO_CLONE: /* the child starts on the stack that a register names, and only it makes calls */
        return frame->after_call || *sp == state->registers.value[REGISTER_CLONE_STACK] ? GO_AT_ROOT
                                                                                        : GO_CHECK_RULE;
    case GO_GOGO:
        return at_home || frame->has_lost_link ? GO_LOST : GO_CHECK_RULE;
    case GO_MCALL:
        return at_home ? leave_before_switch(frame, go, state) : GO_AT_ROOT;
    case GO_MORESTACK:
        return at_home ? leave_before_switch(frame, go, state) : leave_morestack(walk, go, state);
    case GO_SYSTEMSTACK:
        return at_home ? GO_FOLLOW_RULE : leave_systemstack(frame, go, system_sp, sp);
    case GO_ASMCGOCALL:
        if (at_home)
            break;
        if (!frame->after_call && system_sp - *sp <= go_assembly.asmcgocall_reach)
            return back_to_goroutine(go, sp);
        return leave_asmcgocall(go, memory, sp);
    case GO_CGOCALLBACK: /* it saves the thread's stack pointer a little before it leaves that stack */
        return at_home || *sp == system_sp ? leave_cgocallback(walk, system_sp, memory, sp) : GO_CHECK_RULE;
    }
    return GO_FOLLOW_RULE;
}
