/*
 * What an event carries besides its header and its stacks: a run of chunks at the very end of its record,
 * first those of Python's frames and then those of labels. They are as the traced program had them, and user
 * space makes sense of them.
 */
#pragma once

#include <linux/types.h>

#include "bpf/runtimes/python_lines.h"

enum {
    MAX_LABELS = 16,
    MAX_KEY_SIZE = 64,
    MAX_VALUE_SIZE = 128,
    MAX_RAW_LABELS = 2 * MAX_LABELS, /* since a key may be repeated */
    MAX_CGROUP_DEPTH = 64,
    MAX_CHUNK_SIZE = 4096,
    MAX_PYTHON_TEXT = 256, /* bytes of a name, or of the end of a path */
    PYTHON_CAPACITY = 32 * 1024,
    TRAILER_CAPACITY = PYTHON_CAPACITY + 12 * 1024,
};

enum chunk_kind {
    CHUNK_LOCATED, /* the process publishes labels; holds its layout's `id` */
    CHUNK_KEY,     /* the next chunk is its value */
    CHUNK_VALUE,
    CHUNK_OTEL_IDS,        /* a trace id and a span id */
    CHUNK_OTEL_ATTRIBUTES, /* each a key's index, a length, and that many bytes */
    CHUNK_CGROUP,          /* the name of one, from the innermost out */
    CHUNK_MORE,            /* some labels, or frames, were left out */
    CHUNK_DAMAGE,          /* a pointer to some led nowhere */

    /* From the innermost frame out. A name or file holds until the next,
     * and is empty if it could not be read. */
    CHUNK_PYTHON_NAME,
    CHUNK_PYTHON_FILE,
    CHUNK_PYTHON_FRAME,  /* holds its line, or 0 */
    CHUNK_PYTHON_CALLED, /* the frames up to here ran in one call of the evaluation loop */
};

enum chunk_flags {
    CHUNK_CUT = 1,
    CHUNK_UNREAD = 2,    /* holds the address of its `size` bytes, whose page was not in memory */
    CHUNK_TWO_BYTES = 4, /* Python text is Latin-1, unless each character has more bytes */
    CHUNK_FOUR_BYTES = 8,
};

/* Followed by its bytes, padded with zeros to whole words. */
struct chunk {
    __u16 kind;
    __u16 flags;
    __u32 size;
};

/* Where the verifier does not try to follow the values. Any offset that fits a byte can be read from. */
struct python_scratch {
    __u64 interpreter;
    __u64 thread;
    __u64 searched; /* how many threads */
    __u64 slot;
    __u64 frame;
    __u64 landmark; /* a frame that was passed, and comes again only in a cycle */
    __u64 last_name;
    __u64 last_file;
    __u64 line_table; /* its next byte */
    __u64 line_table_left;
    __u64 line_bytes_read; /* of all the event's tables */
    struct line_walk lines;
    __u8 frame_bytes[256 + 8];
    __u8 code_bytes[256 + 8];
    __u8 window[512];
};

/* Built here, and copied to the end of the record if that is sent. */
struct trailer {
    __u64 size;
    __u64 python_size;
    __u64 key; /* while it is being hashed */
    struct python_scratch python;
    __u32 labels; /* so far */
    __u32 is_urgent;
    __u8 bytes[TRAILER_CAPACITY + sizeof(struct chunk) + MAX_CHUNK_SIZE +
               sizeof(__u64)]; /* more, for the verifier */
};
