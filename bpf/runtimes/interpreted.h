/* What the walkers of interpreters' frames share. */
#pragma once

#include "bpf/abi/runtimes/interpreted.h"
#include "bpf/lib/trailer.h"

/* `bytes` has room for a word at any offset that fits a byte. */
static __always_inline __u64 word_at(const __u8 *bytes, __u8 offset)
{
    return *(const __u64 *)(bytes + offset);
}

/* Brent's cycle detection, for each `turn` of a walk along a list. The landmark starts as 0, and moves on at
 * each power of two. */
static __always_inline bool is_in_cycle(__u64 *landmark, __u64 frame, __u32 turn)
{
    if (frame == *landmark)
        return true;
    if (!(turn & (turn + 1)))
        *landmark = frame;
    return false;
}

/* Adds a name, class or file. Of a path that is too long, it is the end that matters. */
static __always_inline void add_frame_text(struct task_struct *other, struct trailer *trailer, __u16 kind,
                                           struct user_bytes text, __u16 flags)
{
    struct chunk *chunk = chunk_begin(trailer, kind);
    __u64 size = text.size < MAX_FRAME_TEXT ? text.size : MAX_FRAME_TEXT;

    if (!chunk)
        return;
    text.address += kind == CHUNK_FRAME_FILE ? text.size - size : 0;
    OPAQUE(size);
    if (size > MAX_FRAME_TEXT || !read_user(other, chunk + 1, (__u32)size, text.address))
        size = 0;
    chunk->size = (__u32)size;
    chunk->flags = flags;
    chunk_end(trailer, chunk, size);
}
