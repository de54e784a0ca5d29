/*
 * What an event carries besides its header and its stacks: a run of chunks at the very end of its record.
 * They are as the traced program had them, and user space makes sense of them.
 */
#pragma once

#include <linux/types.h>

enum {
    MAX_LABELS = 16,
    MAX_KEY_SIZE = 64,
    MAX_VALUE_SIZE = 128,
    MAX_RAW_LABELS = 2 * MAX_LABELS, /* since a key may be repeated */
    MAX_CHUNK_SIZE = 4096,
    ANNEX_CAPACITY = 12 * 1024,
};

enum chunk_kind {
    CHUNK_LOCATED, /* the process publishes labels; holds its layout's `id` */
    CHUNK_KEY,     /* the next chunk is its value */
    CHUNK_VALUE,
    CHUNK_OTEL_IDS,        /* a trace id and a span id */
    CHUNK_OTEL_ATTRIBUTES, /* each a key's index, a length, and that many bytes */
    CHUNK_CGROUP,          /* the name of one, from the innermost out */
    CHUNK_MORE,            /* some labels did not fit */
    CHUNK_DAMAGE,          /* a pointer to some led nowhere */
};

enum chunk_flags {
    CHUNK_CUT = 1,
    CHUNK_UNREAD = 2, /* holds the address of its `size` bytes, whose page was not in memory */
};

/* Followed by its bytes, padded with zeros to whole words. */
struct chunk {
    __u16 kind;
    __u16 flags;
    __u32 size;
};
