/*
 * The tagged sections that follow a record's fixed part. Those of labels and of runtimes are runs of chunks:
 * bytes as the traced program had them, for user space to make sense of.
 */
#pragma once

#include <linux/types.h>

enum section_tag {
    TAG_TOOL,   /* whatever the tool's own decoder reads */
    TAG_STACKS, /* a struct stack_section */
    TAG_LABELS,
    FIRST_RUNTIME_TAG,
};

/* Of the section that holds a runtime's frames. */
#define RUNTIME_TAG(id) (FIRST_RUNTIME_TAG + (__u32)(id))

/* Followed by `size` bytes, which are whole words. */
struct section_header {
    __u32 tag;
    __u32 size;
};

enum {
    MAX_LABELS = 16,
    MAX_KEY_SIZE = 64,
    MAX_VALUE_SIZE = 128,
    MAX_THREAD_NAME = 1024,          /* of a runtime's own name for a thread */
    MAX_RAW_LABELS = 2 * MAX_LABELS, /* since a key may be repeated */
    MAX_CGROUP_DEPTH = 64,
    MAX_CHUNK_SIZE = 4096,
    RUNTIME_CAPACITY = 32 * 1024, /* of all the runtimes' sections in a record */
    TRAILER_CAPACITY = RUNTIME_CAPACITY + 12 * 1024,
};

enum chunk_kind {
    CHUNK_LOCATED, /* the process publishes labels; holds the `id` of its process_info */
    CHUNK_KEY,     /* the next chunk is its value */
    CHUNK_VALUE,
    CHUNK_OTEL_IDS,        /* a trace id and a span id */
    CHUNK_OTEL_ATTRIBUTES, /* each a key's index, a length, and that many bytes */
    CHUNK_CGROUP,          /* the name of one, from the innermost out */
    CHUNK_THREAD_NAME,     /* the runtime's own, after all of the application's labels */
    CHUNK_MORE,            /* some labels, or frames, were left out */
    CHUNK_DAMAGE,          /* a pointer to some led nowhere */
    FIRST_RUNTIME_CHUNK,   /* from here on, each runtime numbers its own */
};

enum chunk_flags {
    CHUNK_CUT = 1,
    CHUNK_UNREAD = 2,    /* holds the address of its `size` bytes, whose page was not in memory */
    CHUNK_TWO_BYTES = 4, /* for each character of text; with neither, that is Latin-1 */
    CHUNK_FOUR_BYTES = 8,
    CHUNK_UTF8 = 16,
};

/* Followed by its bytes, padded with zeros to whole words. */
struct chunk {
    __u16 kind;
    __u16 flags;
    __u32 size;
};
