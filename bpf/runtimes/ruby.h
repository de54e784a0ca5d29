/*
 * Reads a thread's Ruby frames, from the VM's stack of the fiber that it is running.
 *
 * Names go with every event, and each object's type is checked as it is read. Nothing is remembered that the
 * collector could free, reuse or move, and nothing is asked of a process that may have exited.
 */
#pragma once

#include "bpf/lib/thread_memory.h"
#include "bpf/runtimes/ruby_objects.h"

enum {
    RUBY_MAX_READS = 32768, /* for a whole event, which may hold up an interrupt */
    RUBY_BODY_SIZE = 184,   /* as far as we read */
    RUBY_DURING_GC = 1 << 5,

    /* An environment's flags. */
    RUBY_ENV_IS_LOCAL = 0x02, /* it is no block's */
    RUBY_FRAME_IS_ENTRY = 0x20,
    RUBY_MAGIC_MASK = 0x7fff0001,
    RUBY_MAGIC_METHOD = 0x11110001, /* the least */
    RUBY_MAGIC_TOP = 0x44440001,
    RUBY_MAGIC_C_METHOD = 0x55550001,
    RUBY_MAGIC_C_BLOCK = 0x66660001,
    RUBY_MAGIC_DUMMY = 0x79990001,
};

/* Asks for the text of `kind` to be sent, unless its slot has it already. One that cannot be read is sent
 * empty. */
static __always_inline bool find_ruby_text(struct ruby_scratch *at, __u32 *step)
{
    __u64 kind = at->kind;

    switch (*step) {
    default:
        OPAQUE(kind);
        if (kind >= RUBY_TEXT_KINDS)
            break;
        at->size = 0;
        at->value = at->keys[kind];
        at->result.slots[kind] = RUBY_SLOTS;
        if (!at->value)
            break;

        const __u64 slot = (at->value * 0x9e3779b97f4a7c15ULL >> 56) % RUBY_SLOTS;
        at->chunk_flags = at->result.slots[kind] = (__u8)slot;
        if (at->sent[kind][slot] == at->value + at->salt)
            break;
        at->sent[kind][slot] = at->value + at->salt;
        if (kind == RUBY_CLASS)
            AWAIT(find_ruby_class_name(at, step + 1));
        else if (!at->iseq)
            AWAIT(find_ruby_symbol(at, step + 1));
        at->size = 0;
        if (at->value) {
            FETCH(at->value, RUBY_OBJECT_SIZE);
            /* A path may be paired with the real path. */
            if ((FETCHED(0) & RUBY_TYPE_MASK) == RUBY_T_ARRAY) {
                FETCH(ruby_elements(at), sizeof(__u64));
                FETCH(at->value = FETCHED(0), RUBY_OBJECT_SIZE);
            }

            const struct user_bytes text = ruby_string(at->bytes, at->value, at->ruby.offsets.version);
            at->address = text.address;
            at->size = text.size;
        }
        at->chunk_kind = (__u16)(CHUNK_FRAME_NAME + at->kind);
    }
    return false;
}

/* Finds the method that an environment, which has just been fetched, belongs to or is nested in. */
static __always_inline bool find_ruby_method(struct ruby_scratch *at, __u32 *step)
{
    switch (*step) {
    default:
        at->keys[RUBY_NAME] = at->keys[RUBY_CLASS] = at->keys[RUBY_FILE] = at->method_code = 0;
        while (!(FETCHED(RUBY_ENV_FLAGS) & RUBY_ENV_IS_LOCAL) && FETCHED(RUBY_ENV_OUTER))
            FETCH((FETCHED(RUBY_ENV_OUTER) & ~3ULL) - RUBY_ENV_FLAGS, 3 * sizeof(__u64));

        /* Once a method has set $~ or $_, those take its place, and point to it. */
        for (at->value = FETCHED(RUBY_ENV_METHOD); at->value; at->value = FETCHED(RUBY_SVAR_METHOD)) {
            FETCH(at->value, RUBY_OBJECT_SIZE);
            if ((FETCHED(0) & RUBY_IMEMO_MASK) != RUBY_IMEMO_SVAR)
                break;
        }
        if (!at->value || (FETCHED(0) & RUBY_IMEMO_MASK) != RUBY_IMEMO_METHOD)
            break;
        at->keys[RUBY_CLASS] = FETCHED(RUBY_METHOD_CLASS);
        FETCH(FETCHED(RUBY_METHOD_DEFINITION), RUBY_DEFINITION_ID + sizeof(__u64));
        at->method_code = FETCHED(RUBY_DEFINITION_CODE);
        at->keys[RUBY_NAME] = FETCHED(RUBY_DEFINITION_ID);
    }
    return false;
}

/* Sends the control frame at `frame`, if a backtrace would have it. */
static __always_inline bool send_ruby_frame(struct trailer *trailer, struct ruby_scratch *at, __u32 *step)
{
    switch (*step) {
    default:
        FETCH(at->frame, RUBY_FRAME_ENV + sizeof(__u64));
        at->pc = FETCHED(RUBY_FRAME_PC);
        at->iseq = FETCHED(RUBY_FRAME_ISEQ);
        FETCH(FETCHED(RUBY_FRAME_ENV) - RUBY_ENV_FLAGS, 3 * sizeof(__u64));
        at->flags = FETCHED(RUBY_ENV_FLAGS) & RUBY_MAGIC_MASK;
        at->result = (union ruby_frame){.is_entry = FETCHED(RUBY_ENV_FLAGS) & RUBY_FRAME_IS_ENTRY};

        /* The last is around an extension's initializer. */
        if (at->flags == RUBY_MAGIC_DUMMY || at->flags == RUBY_MAGIC_C_BLOCK ||
            (at->flags == RUBY_MAGIC_TOP && !at->pc))
            break;
        /* Every magic number has its second and third digits alike. The innermost frame may be half built. */
        if (!(at->flags & 1) || at->flags < RUBY_MAGIC_METHOD || (at->flags ^ at->flags >> 4) & 0xff0000) {
            at->is_damaged = at->frame != at->innermost;
            break;
        }
        AWAIT(find_ruby_method(at, step + 1));
        if (at->flags == RUBY_MAGIC_C_METHOD) {
            at->iseq = 0;
            at->result.function = (__u32)at->method_code;
        } else {
            FETCH(at->iseq, RUBY_OBJECT_SIZE);
            FETCH((FETCHED(0) & RUBY_IMEMO_MASK) == RUBY_IMEMO_ISEQ ? FETCHED(RUBY_ISEQ_BODY) : 0,
                  RUBY_BODY_SIZE);
            at->keys[RUBY_NAME] = FETCHED(RUBY_BODY_LABEL);
            at->keys[RUBY_FILE] = FETCHED(RUBY_BODY_PATH);
            /* A block that define_method has made a method of was not written in that. */
            if (at->method_code != FETCHED(at->ruby.offsets.body_method))
                at->keys[RUBY_CLASS] = 0;
            AWAIT(settings.trailer.lines && find_ruby_line(at, step + 1));
        }
        for (at->kind = 0; at->kind < RUBY_TEXT_KINDS; at->kind++) {
            AWAIT(find_ruby_text(at, step + 1));
            SUSPEND();
            at->chunk_kind = 0;
        }
        trailer_add_word(trailer, CHUNK_FRAME, at->result.word);
    }
    return false;
}

/*
 * The YJIT of 3.1 makes a frame the innermost before it has written it, so for some instructions that is a
 * frame from an earlier call. Steps over it, if the store that completes a frame comes before the next push.
 */
static __always_inline bool skip_unwritten_ruby_frame(struct ruby_scratch *at, __u32 *step)
{
    enum {
        REACH = 48,
        STORE_ISEQ = 0x10458949,  /* mov %rax, 16(%r13) */
        STORE_C_ENV = 0x20418948, /* mov %rax, 32(%rcx) */
        PUSH = 0x10246c,          /* the operand 16(%r12) */
    };

    switch (*step) {
    default:
        for (at->left = REACH; at->left; at->left--) {
            FETCH(at->pc++, sizeof(__u32));
            if ((FETCHED(0) & 0xffffff) == PUSH)
                break;
            if ((__u32)FETCHED(0) == STORE_ISEQ || (__u32)FETCHED(0) == STORE_C_ENV) {
                at->frame += at->ruby.offsets.frame_size;
                break;
            }
        }
    }
    return false;
}

/* Replaces the thread pointer in `context` with the thread's ruby_current_ec. This is read_thread_local() for
 * the two models that Ruby is built with, at a fifth of the cost to the verifier. */
static __always_inline bool find_ruby_context(struct ruby_scratch *at, __u32 *step)
{
    switch (*step) {
    default:
        at->value = at->context + (__u64)at->ruby.context.offset;
        if (at->ruby.context.model != TLS_FIXED) {
            FETCH(at->ruby.context.slot, 2 * sizeof(__u64));
            at->position = FETCHED(0) << (4 - at->ruby.is_musl);
            at->value = FETCHED(8);
            FETCH(at->context + ARCH_DTV_OFFSET(at->ruby.is_musl), sizeof(__u64));
            FETCH(FETCHED(0) + at->position, sizeof(__u64));
            at->value = at->position && FETCHED(0) != ~0ULL ? at->value + FETCHED(0) : 0;
        }
        FETCH(at->value, sizeof(__u64));
        at->context = FETCHED(0);
    }
    return false;
}

/*
 * Sets `is_damaged` unless the thread is on the native stack of its `context`. It is not in the midst of a
 * switch between fibers or M:N threads, which changes ruby_current_ec and SP in two steps.
 */
static __always_inline bool check_ruby_machine_stack(struct ruby_scratch *at, __u32 *step)
{
    switch (*step) {
    default:
        if (!at->context || !at->sp || !at->ruby.offsets.ec_machine)
            break;
        FETCH(at->context + at->ruby.offsets.ec_machine, RUBY_MACHINE_STACK_MAXSIZE + sizeof(__u64));

        /* The main thread's stack can outgrow the size that Ruby has noted. */
        const __u64 start = FETCHED(RUBY_MACHINE_STACK_START);
        const __u64 growth = start >= at->main_stack.start ? at->main_stack.size : 0;

        at->is_damaged = start - at->sp > FETCHED(RUBY_MACHINE_STACK_MAXSIZE) + growth;
    }
    return false;
}

/* Global, so that it is verified once. Returns whether there is more to read. */
__noinline int resume_ruby_walk(struct trailer *trailer)
{
    if (!trailer || !(settings.trailer.runtimes >> RUNTIME_RUBY & 1))
        return false;

    struct ruby_scratch *at = &trailer->scratch.ruby;
    __u32 *step = at->steps;

    switch (*step) {
    default:
        AWAIT(find_ruby_context(at, step + 1));
        AWAIT(check_ruby_machine_stack(at, step + 1));
        if (!at->context || at->is_damaged)
            break;
        FETCH(at->context, RUBY_EC_THREAD + sizeof(__u64));
        at->innermost = at->frame = FETCHED(RUBY_EC_FRAME);
        at->end = FETCHED(RUBY_EC_STACK) + FETCHED(RUBY_EC_STACK_WORDS) * sizeof(__u64);
        trailer->runtimes.ruby = (struct ruby_vm_stack){FETCHED(RUBY_EC_STACK), at->end};
        FETCH(FETCHED(RUBY_EC_THREAD), RUBY_THREAD_VM + sizeof(__u64));
        at->vm = FETCHED(RUBY_THREAD_VM);

        /* Other threads wait meanwhile, or run C code that has given up the lock. */
        FETCH(FETCHED(RUBY_THREAD_RACTOR) + at->ruby.offsets.ractor_running, sizeof(__u64));
        if (FETCHED(0) == at->context && at->ruby.vm_heap) {
            FETCH(at->vm + at->ruby.vm_heap, sizeof(__u64));
            FETCH(FETCHED(0) + at->ruby.heap_flags, 1);
            if (FETCHED(0) & RUBY_DURING_GC)
                trailer_add_word(trailer, CHUNK_RUBY_COLLECTING, 0);
        }
        if (at->ruby.class_name_id) {
            FETCH(at->ruby.class_name_id, sizeof(__u64));
            at->ruby.class_name_id = FETCHED(0);
        }
        if (at->yjit_context == at->context && at->ruby.offsets.version == 31)
            AWAIT(skip_unwritten_ruby_frame(at, step + 1));
        while (at->frame < at->end && trailer->size <= RUNTIME_CAPACITY) {
            AWAIT(send_ruby_frame(trailer, at, step + 1));
            if (at->is_damaged)
                break;
            at->frame += at->ruby.offsets.frame_size;
        }
    }
    return false;
}

struct ruby_walk {
    struct task_struct *other;
    struct trailer *trailer;
};

static long read_for_ruby_walk(__u32 turn __attribute__((unused)), const struct ruby_walk *walk)
{
    struct ruby_scratch *at = &walk->trailer->scratch.ruby;

    if (!resume_ruby_walk(walk->trailer))
        return 1;

    const __u64 size = at->size;
    if (at->chunk_kind)
        add_frame_text(walk->other, walk->trailer, at->chunk_kind, (struct user_bytes){at->address, size},
                       at->chunk_flags);
    else
        read_user(walk->other, at->bytes, (__u8)size, at->address);
    return 0;
}

/* Whether the VM stack is near enough above `sp` to leave a quarter of the copy for the frames beyond it. */
static __always_inline bool reaches_ruby_vm_stack(const struct ruby_vm_stack *vm_stack, __u64 sp)
{
    return vm_stack->start - sp < (__u64)settings.stack.max_bytes / 4 * 3;
}

/*
 * A thread's VM stack is a MiB in the middle of its native stack, and a fiber's is at the top of its own.
 * Ends the `current` region there, and returns the frames above it, if any.
 */
static __always_inline struct stack_region plan_ruby_stacks(const struct ruby_vm_stack *vm_stack,
                                                            struct stack_region *current)
{
    const __u64 top = current->top;

    current->top = vm_stack->start;
    return (struct stack_region){top - vm_stack->end < settings.stack.max_bytes ? vm_stack->end : 0, top};
}

static __always_inline void add_ruby_section(struct task_struct *other, struct trailer *trailer,
                                             const struct ruby_info *ruby, const struct task_struct *task)
{
    struct ruby_scratch *at = &trailer->scratch.ruby;
    const struct pt_regs *saved = (const struct pt_regs *)bpf_task_pt_regs((struct task_struct *)task);

    at->sp = arch_stack_pointer(saved);
    if (at->sp - task->sas_ss_sp < task->sas_ss_size)
        at->sp = 0;
    at->main_stack = (struct ruby_main_stack){task->mm->start_stack, task->mm->stack_vm * ARCH_PAGE_SIZE};
#if !ARCH_HAS_LINK_REGISTER
    at->pc = arch_program_counter(saved);
    at->yjit_context = saved->r12;
#endif
    at->context = arch_thread_pointer(task);
    at->ruby = *ruby;
    at->salt = bpf_ktime_get_ns() * 0x9e3779b97f4a7c15ULL;
    at->frame = at->end = at->steps[0] = at->chunk_kind = at->is_damaged = 0;
    section_begin(trailer);
    bpf_loop(RUBY_MAX_READS, read_for_ruby_walk, &(struct ruby_walk){other, trailer}, 0);
    if (at->frame != at->end || at->is_damaged)
        trailer_add_word(trailer, CHUNK_MORE, 0);
    section_end(trailer, RUNTIME_TAG(RUNTIME_RUBY));
}

/* Thread#name, which is nil until it is set. */
static __noinline void add_ruby_thread_name(struct task_struct *other, struct trailer *trailer,
                                            const struct ruby_info *ruby, __u64 thread_pointer)
{
    struct ruby_scratch *at = &trailer->scratch.ruby;
    struct chunk *chunk = chunk_begin(trailer, CHUNK_THREAD_NAME);
    const __u64 context = read_thread_local(other, thread_pointer, ruby->is_musl, &ruby->context);

    if (!chunk || !context)
        return;
    read_user(other, &at->value, sizeof(at->value), context + RUBY_EC_THREAD);
    read_user(other, &at->value, sizeof(at->value), at->value + ruby->offsets.thread_name);
    if (at->value < ARCH_PAGE_SIZE || !read_user(other, at->bytes, RUBY_OBJECT_SIZE, at->value))
        return;

    const struct user_bytes name = ruby_string(at->bytes, at->value, ruby->offsets.version);
    __u64 size = name.size < MAX_THREAD_NAME ? name.size : MAX_THREAD_NAME;

    if (!size)
        return;
    OPAQUE(size);
    if (size > MAX_THREAD_NAME || !read_user(other, chunk + 1, (__u32)size, name.address))
        return;
    chunk->size = (__u32)size;
    chunk->flags = CHUNK_UTF8 | (name.size > MAX_THREAD_NAME ? CHUNK_CUT : 0);
    chunk_end(trailer, chunk, size);
}
