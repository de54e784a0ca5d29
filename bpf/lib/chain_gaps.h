/*
 * Finds signs that a chain of frame pointers lacks a caller, with only the thread's memory to go by.
 * The kernel does not say why its walk ended, so the frame records are visited once more.
 */
#pragma once

#include "bpf/lib/events.h"
#include "bpf/lib/user_memory.h"

/*
 * How far below the program's arguments the last record may lie, in bytes. The code that calls main() often
 * has no frame pointers and leaves garbage in the register; the loader's ends the chain with 0, and takes
 * more room.
 */
#define STARTUP_DEPTH 512
#define LOADER_DEPTH 4096
#define MAIN_STACK_DEPTH (8 << 20)

struct frame_record {
    __u64 next;
    __u64 return_address;
};

struct gap_search {
    struct frame_chain *chain;
    __u64 arguments;   /* at the top of the main thread's stack */
    __u64 least_depth; /* the smallest distance of any record below `arguments` */
    __u64 record;      /* the next to visit */
    __u64 floor;       /* the lowest address in its frame */
    __u64 pc;          /* in the function that the chain attributes `record` to */
    __u64 owner;       /* the start of the function that really pushed `record` */
};

/* Only for stackbuildid: the other tools find skipped callers from the files' unwind data. */
#if defined(ONLY_FRAME_CHAINS) && !ARCH_HAS_LINK_REGISTER
#define FINDS_SKIPPED_CALLERS
#define DIRECT_CALL 0xe8
#define INDIRECT 0xff
#define JUMP_VIA_SLOT 0x25ff
#define SIGNAL_RETURN_CODE 0x0f0000000fc0c748 /* mov $SYS_rt_sigreturn, %rax; syscall */
#define LONGEST_FUNCTION (16 << 10)
#define LARGEST_FILE (1ULL << 30)
#define SEARCHED_SLOTS 32

/* Returns the target of the direct call that returns to `address`, or 0. */
static __always_inline __u64 call_target(__u64 address)
{
    const __u64 code = read_user_word(NULL, address - sizeof(__u64));

    return (__u8)(code >> 24) == DIRECT_CALL ? address + (__u64)((__s64)code >> 32) : 0;
}

static __always_inline bool may_follow_call(__u64 address)
{
    const __u64 code = read_user_word(NULL, address - sizeof(__u64));

    return (__u8)(code >> 24) == DIRECT_CALL || ((__u8)(code >> 16) == INDIRECT && (code >> 27 & 7) == 2) ||
           ((__u8)(code >> 40) == INDIRECT && (code >> 51 & 7) == 2) ||
           ((__u8)(code >> 48) == INDIRECT && (code >> 59 & 7) == 2);
}

/* The jump may come after an endbr64, and a prefix. */
static __always_inline bool is_plt_stub(__u64 address)
{
    const __u64 code = read_user_word(NULL, address);

    return (__u16)code == JUMP_VIA_SLOT || (__u16)(code >> 32) == JUMP_VIA_SLOT ||
           (__u16)(code >> 40) == JUMP_VIA_SLOT;
}

/* Whether the innermost function has pushed nothing, or only the frame pointer, since it was called. */
static __always_inline bool leaf_has_no_record(__u64 sp, __u64 fp)
{
    if (sp % ARCH_STACK_ALIGNMENT == 0 && sp != fp && read_user_word(NULL, sp) == fp)
        sp += sizeof(__u64);
    return sp % ARCH_STACK_ALIGNMENT && may_follow_call(read_user_word(NULL, sp));
}

/* Looks in the frame for a call from the record's owner to the function at `pc`, which then made no
 * record. */
static long look_for_call(__u32 turn, struct gap_search *search)
{
    const __u64 slot = search->record - sizeof(__u64) - (__u64)turn * ARCH_STACK_ALIGNMENT;
    if (slot < search->floor)
        return 1;

    const __u64 word = read_user_word(NULL, slot);
    const __u64 callee = word - search->owner < LONGEST_FUNCTION ? call_target(word) : 0;
    if (!callee)
        return 0;
    if (search->pc - callee + LARGEST_FILE > 2 * LARGEST_FILE
            ? !is_plt_stub(callee)
            : search->pc - callee >= LONGEST_FUNCTION || search->pc - callee >= search->pc - search->owner)
        return 0;
    search->chain->has_gap = true;
    return 1;
}

static __always_inline void check_owner(struct gap_search *search, __u64 return_address)
{
    /* The function that a signal interrupted is only in the signal's context. */
    if (read_user_word(NULL, return_address) == SIGNAL_RETURN_CODE)
        search->chain->has_gap = true;
    if ((search->owner = call_target(return_address)) && !is_plt_stub(search->owner))
        bpf_loop(SEARCHED_SLOTS, look_for_call, search, 0);
}
#endif

static long visit_record(__u32 turn __attribute__((unused)), struct gap_search *search)
{
    struct frame_record record;

    if (!read_user(NULL, &record, sizeof(record), search->record))
        return 1;
    if (search->arguments - search->record < search->least_depth)
        search->least_depth = search->arguments - search->record;
#ifdef FINDS_SKIPPED_CALLERS
    check_owner(search, record.return_address);
#endif
    search->floor = search->record + sizeof(record);
    search->pc = record.return_address;
    search->record = record.next;
    return 0;
}

static __always_inline void find_chain_gaps(struct frame_chain *chain, const struct registers *registers,
                                            const struct task_struct *task)
{
    struct gap_search search = {
        .chain = chain,
        .arguments = task->mm->start_stack,
        .least_depth = ~0ULL,
        .record = registers->value[REGISTER_FP],
        .floor = registers->value[REGISTER_SP],
        .pc = registers->value[REGISTER_PC],
    };

#ifdef FINDS_SKIPPED_CALLERS
    chain->has_gap = leaf_has_no_record(search.floor, search.record);
#endif
    bpf_loop(chain->count, visit_record, &search, 0);

    /* Other stacks have no known top, so there a chain must end as the ABI says. */
    if (search.least_depth > (search.record ? STARTUP_DEPTH : LOADER_DEPTH) &&
        (search.record || search.least_depth < MAIN_STACK_DEPTH))
        chain->has_gap = true;
}
