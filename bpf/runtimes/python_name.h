/*
 * Reads a thread's name, which is sys.modules["threading"]._active[pthread_self()]._name.
 *
 * The whole way is gone at each event, so a name is that of the instant, and no freed object is remembered.
 */
#pragma once

#include "bpf/runtimes/python_dict.h"

enum {
    PYTHON_MODULE_DICT = 16,
    PYTHON_NUMBER_DIGIT = 24, /* the lowest 30 bits */
};

struct python_string {
    __u64 unused[2];
    __u64 length;
    __u64 hash;
    __u32 interned : 2;
    __u32 character_size : 3;
    __u32 is_compact : 1;
    __u32 is_ascii : 1;
};

/* Returns CHUNK_TWO_BYTES, CHUNK_FOUR_BYTES or 0. */
static __always_inline __u16 python_width_flag(const struct python_string *string)
{
    return (__u16)((string->character_size & 6) << 1);
}

/* Returns the thread's threading.Thread, or 0. */
static __always_inline __u64 find_python_thread_object(struct python_walk *walk, struct python_search *search)
{
    const struct python_offsets *offsets = walk->offsets;
    const struct python_scratch *at = &walk->trailer->scratch.python;
    __u64 object = read_user_word(walk->other, at->thread + offsets->names.interpreter);

    open_python_dict(walk, read_user_word(walk->other, object + offsets->names.modules));
    if (!(object = PYTHON_LOOK_UP(walk, &search->threading, "threading")))
        return 0;
    open_python_dict(walk, read_user_word(walk->other, object + PYTHON_MODULE_DICT));
    open_python_dict(walk, PYTHON_LOOK_UP(walk, &search->active, "_active"));
    return python_look_up_number(walk, read_user_word(walk->other, at->thread + offsets->thread_id));
}

/* `place` points to the string. Another thread may put a new one there meanwhile, and free this one. */
static __always_inline bool copy_python_name(const struct python_walk *walk, __u64 place)
{
    struct chunk *chunk = chunk_begin(walk->trailer, CHUNK_THREAD_NAME);
    const __u64 name = read_user_word(walk->other, place);
    struct python_string string;

    if (!chunk || !(python_type_flags(walk, name) & PYTHON_IS_STRING) ||
        !read_user(walk->other, &string, sizeof(string), name) || !string.is_compact)
        return false;

    __u64 size = (string.length < MAX_THREAD_NAME ? string.length : MAX_THREAD_NAME) * string.character_size;
    OPAQUE(size);
    if (size > MAX_CHUNK_SIZE ||
        !read_user(walk->other, chunk + 1, (__u32)size,
                   name + (string.is_ascii ? walk->offsets->ascii_text : walk->offsets->other_text)) ||
        read_user_word(walk->other, place) != name)
        return false;
    chunk->size = (__u32)size;
    chunk->flags = python_width_flag(&string) | (string.length > MAX_THREAD_NAME ? CHUNK_CUT : 0);
    chunk_end(walk->trailer, chunk, size);
    return true;
}

/*
 * `own_tid` is as the thread's own pid namespace has it, or 0 for the main thread.
 *
 * A thread that `threading` did not start may leave its entry behind, for the next with its pthread id. The
 * tid shows that. The main thread's id is nobody else's, and after a fork it may keep its parent's tid.
 */
static __noinline void add_python_thread_name(struct python_walk *walk, struct python_search *search,
                                              __u32 own_tid)
{
    const struct python_scratch *at = &walk->trailer->scratch.python;

    find_python_thread(walk, search, own_tid, bpf_ktime_get_ns());

    const __u64 thread = at->frame ? find_python_thread_object(walk, search) : 0;
    if (!thread)
        return;
    open_python_attributes(walk, thread);

    const __u64 native_id = PYTHON_LOOK_UP(walk, &search->native_id, "_native_id");
    if (own_tid && (__u32)read_user_word(walk->other, native_id + PYTHON_NUMBER_DIGIT) != own_tid)
        return;
    if (!PYTHON_LOOK_UP(walk, &search->name, "_name") || !copy_python_name(walk, at->dict.found))
        trailer_add_word(walk->trailer, CHUNK_DAMAGE, 0);
}
