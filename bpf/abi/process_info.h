/* Where one process keeps the things that BPF reads at each event. User space finds out, from its files. */
#pragma once

#include <linux/types.h>

/* How the address of a thread-local variable is found. `slot` is one that the loader fills in. */
enum tls_model {
    TLS_ABSENT,
    TLS_FIXED,          /* `offset` from the thread pointer */
    TLS_OFFSET_IN_SLOT, /* initial-exec */
    TLS_DESCRIPTOR,
    TLS_INDEX_IN_SLOT,  /* global-dynamic: a module's number, and an offset in its block */
    TLS_MODULE_IN_SLOT, /* local-dynamic: the same, but with `offset` */
};

struct tls_route {
    enum tls_model model;
    __s64 offset;
    __u64 slot;
};

struct go_label_offsets {
    __u32 offset; /* of `labels` in a goroutine; 0 if there are none to read */
    __u32 is_map; /* and not a slice */
};

/* Offsets into CPython's structures. */
struct python_offsets {
    __u64 interpreters; /* the address of the pointer to the first; 0 if there is no Python */
    __u64 code_type;    /* the address of PyCode_Type */
    __u16 minor;        /* of the version */
    __u16 next_interpreter;
    __u16 first_thread;
    __u16 next_thread;
    __u16 thread_id;
    __u16 top_frame;
    __u8 frame_caller;
    __u8 frame_code;
    __u8 frame_position;
    __u8 frame_owner;
    __u8 code_file;
    __u8 code_name;
    __u8 code_first_line;
    __u8 code_lines;
    __u16 code_bytecode;
    __u8 ascii_text;
    __u8 other_text;
};

/* What BPF itself learns of a process, about finding a thread's state. */
struct python_search {
    __s64 slot;     /* of the interpreter's pthread key, from the thread pointer; 0 until it is found */
    __u64 retry_at; /* no list of threads is searched before this time */
};

struct process_info {
    __u64 id; /* differs between the address spaces of a pid; 0 while the layout is being worked out */
    __u32 is_musl;
    __u32 has_woken; /* user space, to read the names of the OpenTelemetry attributes while it can */
    struct tls_route custom_labels;
    struct tls_route otel_context;
    struct go_label_offsets go;
    __u64 go_tls_slot; /* where a Go library has the offset of its thread-local g; 0 if there is none */
    struct python_offsets python;
    struct python_search python_search;
};
