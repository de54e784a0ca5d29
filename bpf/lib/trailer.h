/* Builds the sections of an event's trailer out of a program's memory. */
#pragma once

#include "bpf/lib/settings.h"
#include "bpf/lib/user_memory.h"

static __always_inline void clear_trailer(struct trailer *trailer)
{
    trailer->size = trailer->labels = trailer->is_urgent = 0;
    trailer->runtimes = (struct runtime_findings){0};
}

static __always_inline void section_begin(struct trailer *trailer)
{
    trailer->section_start = trailer->size;
    trailer->size += sizeof(struct section_header);
}

/* One that has no chunks is dropped. */
static __always_inline void section_end(struct trailer *trailer, __u32 tag)
{
    __u64 start = trailer->section_start;
    const __u64 size = trailer->size - start - sizeof(struct section_header);

    OPAQUE(start);
    if (size && start <= TRAILER_CAPACITY)
        *(struct section_header *)&trailer->bytes[start] = (struct section_header){tag, (__u32)size};
    else
        trailer->size = start;
}

/* Starts a chunk, whose bytes may then be written. NULL if the trailer is full. */
static __always_inline struct chunk *chunk_begin(struct trailer *trailer, __u16 kind)
{
    __u64 used = trailer->size;

    OPAQUE(used);
    if (used > TRAILER_CAPACITY)
        return NULL;

    struct chunk *chunk = (struct chunk *)&trailer->bytes[used];
    *chunk = (struct chunk){.kind = kind};
    return chunk;
}

static __always_inline void chunk_end(struct trailer *trailer, struct chunk *chunk, __u64 size)
{
    OPAQUE(size);
    if (size > MAX_CHUNK_SIZE)
        return;
    *(__u64 *)((char *)(chunk + 1) + size) = 0;
    trailer->size += sizeof(*chunk) + (size + 7) / 8 * 8;
}

static __always_inline void trailer_add_word(struct trailer *trailer, __u16 kind, __u64 word)
{
    struct chunk *chunk = chunk_begin(trailer, kind);

    if (!chunk)
        return;
    chunk->size = sizeof(word);
    *(__u64 *)(chunk + 1) = word;
    trailer->size += sizeof(*chunk) + sizeof(word);
}

/* Some of a program's memory, which may be anywhere and of any size. */
struct user_bytes {
    __u64 address;
    __u64 size;
};

static __always_inline void trailer_add_user(struct task_struct *other, struct trailer *trailer, __u16 kind,
                                             struct user_bytes bytes, __u64 limit)
{
    struct chunk *chunk = chunk_begin(trailer, kind);
    __u64 size = bytes.size < limit ? bytes.size : limit;

    OPAQUE(size);
    if (!chunk || size > limit)
        return;
    chunk->size = (__u32)size;
    chunk->flags = bytes.size > limit ? CHUNK_CUT : 0;
    if (size && !read_user(other, chunk + 1, (__u32)size, bytes.address)) {
        chunk->flags |= CHUNK_UNREAD;
        *(__u64 *)(chunk + 1) = bytes.address;
        size = sizeof(bytes.address);
    }
    chunk_end(trailer, chunk, size);
}

static __always_inline void trailer_add_label(struct task_struct *other, struct trailer *trailer,
                                              struct user_bytes key, struct user_bytes value)
{
    trailer->labels++;
    trailer_add_user(other, trailer, CHUNK_KEY, key, MAX_KEY_SIZE);
    trailer_add_user(other, trailer, CHUNK_VALUE, value, MAX_VALUE_SIZE);
}
