/*
 * Finds a thread's PyThreadState.
 *
 * The interpreter keeps it under a pthread key, also while the GIL is released. Neither the key nor the place
 * where the C library keeps its values is public. So the first thread is looked up in the interpreter's
 * lists, and the word of its control block that points to its state shows where every other thread has its
 * own.
 *
 * That leaves threads with no Python frames, and those in a second subinterpreter. Searches for them are
 * rate-limited. A state is believed only if it names the thread, wherever it came from.
 */
#pragma once

#include "bpf/abi/process_info.h"
#include "bpf/abi/records.h"
#include "bpf/lib/trailer.h"

enum {
    PYTHON_MAX_THREADS = 32768, /* that are searched */
    PYTHON_REMEMBERED_THREADS = 4096,
    PYTHON_CONTROL_BLOCK_WORDS = 168, /* as far as glibc's first 32 keys */

    /* After a long search fails, searching pauses for 500 times its cost: so many nanoseconds per state. */
    PYTHON_SHORT_SEARCH = 16,
    PYTHON_SEARCH_PAUSE = 100 * 1000,
    PYTHON_SEARCH_CREDIT = 1000 * 1000 * 1000, /* the pause that may be saved up */
};

/* Only a hint, so threads may share one. */
struct python_hint {
    __u64 thread;   /* the state that the last search found */
    __u64 retry_at; /* replaces python_search.retry_at until the TLS slot is known */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PYTHON_REMEMBERED_THREADS);
    __type(key, __u32);
    __type(value, struct python_hint);
} python_threads SEC(".maps");

struct python_walk {
    struct task_struct *other;
    struct trailer *trailer;
    const struct python_offsets *offsets;
    __u64 thread_pointer;
};

/* Returns the innermost frame of a thread state if it is this thread's, and 0 otherwise. */
static __always_inline __u64 python_top_frame(const struct python_walk *walk, __u64 thread)
{
    const struct python_offsets *offsets = walk->offsets;

    if (!thread ||
        !arch_is_pthread(read_user_word(walk->other, thread + offsets->thread_id), walk->thread_pointer))
        return 0;

    /* These two versions keep it in a structure on the C stack. */
    const __u64 top = read_user_word(walk->other, thread + offsets->top_frame);
    return top && (offsets->minor == 11 || offsets->minor == 12)
               ? read_user_word(walk->other, top + (offsets->minor == 11 ? 8 : 0))
               : top;
}

static long try_next_python_thread(__u32 turn, struct python_walk *walk)
{
    struct python_scratch *at = &walk->trailer->scratch.python;
    const struct python_offsets *offsets = walk->offsets;

    at->searched = turn;
    if ((at->frame = python_top_frame(walk, at->thread)))
        return 1;
    if (at->thread) {
        at->thread = read_user_word(walk->other, at->thread + offsets->next_thread);
        return 0;
    }
    at->interpreter = read_user_word(walk->other, turn ? at->interpreter + offsets->next_interpreter
                                                       : offsets->runtime + offsets->interpreters);
    at->thread = at->interpreter ? read_user_word(walk->other, at->interpreter + offsets->first_thread) : 0;
    return !at->interpreter;
}

static long try_next_python_slot(__u32 turn __attribute__((unused)), struct python_walk *walk)
{
    struct python_scratch *at = &walk->trailer->scratch.python;

    at->slot += sizeof(__u64);
    return read_user_word(walk->other, at->slot) == at->thread;
}

/* Returns where the thread's control block points to its state, from the thread pointer; or 0. */
static __always_inline __s64 find_python_slot(struct python_walk *walk)
{
    struct python_scratch *at = &walk->trailer->scratch.python;

    at->slot = read_user_word(walk->other, at->thread + walk->offsets->thread_id);
    bpf_loop(PYTHON_CONTROL_BLOCK_WORDS, try_next_python_slot, walk, 0);
    return read_user_word(walk->other, at->slot) == at->thread ? (__s64)(at->slot - walk->thread_pointer) : 0;
}

/*
 * Sets the scratch's `frame` to the thread's innermost, with `thread` as its state; or to 0. Inlined, its
 * return paths would each have the verifier go through the rest of the program.
 */
static __noinline void find_python_thread(struct python_walk *walk, struct python_search *search, __u32 tid,
                                          __u64 now)
{
    struct python_hint *hint =
        bpf_map_lookup_elem(&python_threads, &(__u32){tid % PYTHON_REMEMBERED_THREADS});
    struct python_scratch *at = &walk->trailer->scratch.python;

    at->thread = search->slot ? read_user_word(walk->other, walk->thread_pointer + (__u64)search->slot) : 0;
    if ((at->frame = python_top_frame(walk, at->thread)) || !hint ||
        (at->frame = python_top_frame(walk, at->thread = hint->thread)) ||
        now < (search->slot ? search->retry_at : hint->retry_at))
        return;

    at->thread = 0;
    bpf_loop(PYTHON_MAX_THREADS, try_next_python_thread, walk, 0);
    if (at->frame) {
        hint->thread = at->thread;
        if (!search->slot)
            search->slot = find_python_slot(walk);
    } else if (at->searched > PYTHON_SHORT_SEARCH) {
        const __s64 earliest = (__s64)now - PYTHON_SEARCH_CREDIT,
                    last = (__s64)(search->slot ? search->retry_at : hint->retry_at);

        hint->retry_at = (__u64)(last > earliest ? last : earliest) + at->searched * PYTHON_SEARCH_PAUSE;
        search->retry_at = hint->retry_at;
    }
}
