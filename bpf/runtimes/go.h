/*
 * Finds out whether the current thread is run by Go, and where its stacks are.
 *
 * Nothing is set up per process, so this works from its first event. Instead the runtime's structures are
 * recognized by how they point at each other: a `g` is a goroutine, an `m` is a thread, and `m.g0` is a `g`
 * that stands for the thread's own stack.
 */
#pragma once

#include "bpf/lib/process_infos.h"
#include "bpf/lib/thread_memory.h"

/* The start of runtime.g, which has not changed from Go 1.16 to 1.27. */
struct go_g {
    __u64 low; /* of its stack */
    __u64 high;
    __u64 unused[4];
    __u64 m;
    __u64 saved_sp; /* g.sched */
    __u64 saved_pc;
};

enum {
    GO_M_G0 = 0,
    GO_M_GSIGNAL = 72, /* these two from Go 1.25; a word further on before that */
    GO_M_CURG = 184,
    GO_G_SAVED_LINK = 88, /* likewise */
    /* The current g is thread-local. It comes first in a Go program, and near there in a C program. */
    GO_TLS_WORDS = 32,
};

struct go_thread {
    __u64 m;
    __u64 system_low; /* the thread's own stack */
    __u64 system_high;
};

struct go_search {
    struct task_struct *other;
    struct go_thread thread;
    struct go_stacks *stacks;
    __u64 thread_pointer;
    __u64 g_register;
    __u64 sp;
    bool takes_signal_stack;
};

/* Returns 0 if it cannot be read. A read that faults is slow, so what is no pointer is not tried. */
static __always_inline __u64 go_read_word(struct task_struct *other, __u64 base, __u64 offset)
{
    __u64 word = 0;

    if (base >= 16 * ARCH_PAGE_SIZE && base % sizeof(word) == 0 && base >> 56 == 0)
        read_user(other, &word, sizeof(word), base + offset);
    return word;
}

/* Reads the g that `m` points to at `offset`. Returns its address if it points back, else 0. */
static __always_inline __u64 go_read_g(struct task_struct *other, __u64 m, __u64 offset, struct go_g *g)
{
    const __u64 address = go_read_word(other, m, offset);

    return address && read_user(other, g, sizeof(*g), address) && g->m == m ? address : 0;
}

static __always_inline bool go_is_on_signal_stack(const struct go_search *search, __u64 m, struct go_g *g)
{
    return (go_read_g(search->other, m, GO_M_GSIGNAL, g) ||
            go_read_g(search->other, m, GO_M_GSIGNAL + sizeof(__u64), g)) &&
           search->sp >= g->low && search->sp < g->high;
}

/* A library's thread-local data may be any distance away. Returns the thread pointer that would put it first.
 * `info` is NULL until user space has seen the library. */
static __always_inline __u64 go_thread_pointer(struct task_struct *other, const struct process_info *info,
                                               __u64 thread_pointer)
{
    const __u64 offset = info ? go_read_word(other, info->runtimes.go.tls_slot, 0) : 0;

    return offset ? thread_pointer + offset - ARCH_TLS_WORD(1) : thread_pointer;
}

/* Go code also keeps g in a register, which serves where the thread-local one is out of our reach. */
static long go_try_candidate(__u32 turn, struct go_search *search)
{
    const __u64 candidate =
        turn == 1 ? search->g_register
                  : go_read_word(search->other, search->thread_pointer, ARCH_TLS_WORD(turn ? turn : 1));
    const __u64 m = go_read_word(search->other, candidate, __builtin_offsetof(struct go_g, m));
    struct go_stacks stacks = {0};
    struct go_g g;

    if (!go_read_g(search->other, m, GO_M_G0, &g))
        return 0;

    const struct go_thread thread = {.m = m, .system_low = g.low, .system_high = g.high};
    stacks.system_sp = g.saved_sp;
    stacks.goroutine = go_read_g(search->other, m, GO_M_CURG, &g);
#if ARCH_HAS_LINK_REGISTER
    const __u64 saved_link = GO_G_SAVED_LINK + (stacks.goroutine ? 0 : sizeof(__u64));
#endif
    if (!stacks.goroutine)
        stacks.goroutine = go_read_g(search->other, m, GO_M_CURG + sizeof(__u64), &g);
    if (stacks.goroutine) {
        stacks.low = g.low;
        stacks.high = g.high;
        stacks.saved_sp = g.saved_sp;
        stacks.saved_pc = g.saved_pc;
#if ARCH_HAS_LINK_REGISTER
        stacks.saved_link = go_read_word(search->other, stacks.goroutine, saved_link);
#endif
    }

    /* Neither another thread's m, nor a C structure of the same shape, knows the stack that we are on. */
    if ((search->sp < stacks.low || search->sp >= stacks.high) &&
        (search->sp < thread.system_low || search->sp > thread.system_high) &&
        !(search->takes_signal_stack && go_is_on_signal_stack(search, m, &g)))
        return 0;
    if (stacks.system_sp && stacks.system_sp - thread.system_low > thread.system_high - thread.system_low)
        return 0;
    *search->stacks = stacks;
    search->thread = thread;
    return 1;
}

/* If `sp` is on one of a Go thread's stacks, fills in `stacks`, which starts as zeros. Otherwise the result's
 * `m` is 0. */
static __always_inline struct go_thread go_find_thread(struct task_struct *other, struct go_stacks *stacks,
                                                       __u64 thread_pointer, __u64 g_register, __u64 sp,
                                                       bool takes_signal_stack)
{
    struct go_search search = {
        .other = other,
        .stacks = stacks,
        .thread_pointer = thread_pointer,
        .g_register = g_register,
        .sp = sp,
        .takes_signal_stack = takes_signal_stack,
    };

    /* The caller has cleared `stacks`. Given zeros that it knew of, the verifier would go through the loop
     * again for each wider guess. */
    search.thread = (struct go_thread){stacks->goroutine, stacks->low, stacks->high};
    bpf_loop(GO_TLS_WORDS + 1, go_try_candidate, &search, 0);
    return search.thread;
}

/* Returns the goroutine that the thread is running, or that its signal handler has interrupted; or 0. */
static __always_inline __u64 go_find_goroutine(struct task_struct *other, __u64 thread_pointer,
                                               __u64 g_register, __u64 sp)
{
    struct go_stacks stacks = {0};

    go_find_thread(other, &stacks, thread_pointer, g_register, sp, true);
    return stacks.goroutine;
}

/* Lowers `start` to `hint` if that is on the goroutine's stack, unless a stale one would waste the copy. */
static __always_inline __u64 go_lower_start(const struct go_stacks *go, __u64 start, __u64 hint, __u64 reach)
{
    if (hint < go->low || hint >= start)
        return start;
    return start == go->high || go->high - hint <= reach ? hint : start;
}

/*
 * Returns where the used part of the goroutine's stack starts, while the thread is on its own; `go->high` if
 * unknown. A call to the vDSO saves nothing in g. It leaves the frame pointer, which the vDSO pushes first.
 */
static __always_inline __u64 go_goroutine_start(struct task_struct *other, const struct stack_copy *copy,
                                                __u64 reach)
{
    const struct go_stacks *go = &copy->runtimes.go;
#if ARCH_HAS_LINK_REGISTER
    __u64 start = go_lower_start(go, go->high, go->saved_sp, reach),
          link = copy->registers.value[REGISTER_FP];

    /* Its place in the vDSO's frame varies, but the chain leads there. */
    for (int depth = 0; depth < 2 && link - go->low >= go->high - go->low; depth++)
        link = go_read_word(other, link, 0);
    return go_lower_start(go, start, link, reach);
#else
    const __u64 base = go->system_sp & -(__u64)ARCH_STACK_ALIGNMENT;
    __u64 start = go_lower_start(go, go->high, go->saved_sp, reach);

    start = go_lower_start(go, start, copy->registers.value[REGISTER_FP], reach);
    start = go_lower_start(go, start, go_read_word(other, base - ARCH_GO_NANOTIME_LINK, 0), reach);
    return go_lower_start(go, start, go_read_word(other, base - ARCH_GO_TIME_NOW_LINK, 0), reach);
#endif
}

/*
 * A Go thread has its own stack and its goroutine's, and the callers of what runs on one may be on the other.
 * Corrects the top of the `current` one, and returns the other if it is needed.
 */
static __always_inline struct stack_region plan_go_stacks(struct task_struct *other, struct stack_copy *copy,
                                                          const struct task_struct *task,
                                                          struct stack_region *current)
{
    const __u64 thread_pointer = arch_thread_pointer(task);
    const struct go_thread thread = go_find_thread(
        other, &copy->runtimes.go, go_thread_pointer(other, process_info_of(task_pid(task)), thread_pointer),
        copy->registers.value[REGISTER_GOROUTINE], current->sp, false);
    const struct go_stacks *go = &copy->runtimes.go;
    /* With cgo the C library made the thread, and Go only guesses where its stack ends. */
    const bool has_cgo =
        ARCH_GO_HAS_CGO(thread_pointer, thread.m, stack_top(task, thread.system_low) - thread.system_low);

    if (!thread.m)
        return (struct stack_region){0};
    if (current->sp >= go->low && current->sp < go->high) {
        current->top = go->high;
        /* This may be a callback from C. */
        return (struct stack_region){has_cgo ? go->system_sp : 0, stack_top(task, go->system_sp)};
    }
    if (!has_cgo)
        current->top = thread.system_high;
    return (struct stack_region){go_goroutine_start(other, copy, settings.stack.max_bytes / 2), go->high};
}
