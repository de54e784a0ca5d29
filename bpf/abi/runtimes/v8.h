/* What BPF and user space share about V8. */
#pragma once

#include <linux/types.h>

/* The way from a JSFunction to what identifies its source. Offsets are from untagged pointers. */
struct v8_offsets {
    __u32 build;     /* user space's number for the file, from 1; 0 if there is no V8 */
    __u8 shared;     /* in a JSFunction */
    __u8 script;     /* these two in a SharedFunctionInfo */
    __u8 literal_id; /* counts the script's functions */
    __u8 script_id;  /* in a Script: the upper half of a small integer */
};

/* A SharedFunctionInfo as it was at one instant. The collector changes the pointers, but not the ids. */
struct v8_shared {
    __u64 pointer;
    __u64 script;
    __s32 script_id; /* unique in an isolate */
    __s32 literal_id;
};

/* V8's section is this, and then a v8_closure for each word of the stack that may be a frame's function. */
struct v8_section {
    __u64 process; /* the `id` of its process_info */
    __u64 build;
};

struct v8_closure {
    __u64 function;
    struct v8_shared shared;
};

struct v8_scratch {
    __u64 sent[64]; /* functions, by a hash; recursion would otherwise fill the section */
};
