/* What BPF and user space share about CPython. */
#pragma once

#include "bpf/abi/runtimes/interpreted.h"

/* Those that lead to a thread's name. All zeros if names are not wanted. */
struct python_name_offsets {
    __u16 modules;   /* in an interpreter */
    __u16 type_keys; /* that a class's objects share */
    __u8 type_flags;
    __u8 interpreter; /* in a thread's state */
    __u8 dict_keys;
    __u8 dict_values;
};

/* Offsets into CPython's structures, and where two of its variables are. */
struct python_offsets {
    __u64 interpreters; /* in _PyRuntime: the pointer to the first */
    __u64 code_type;    /* the address of PyCode_Type */
    __u16 minor;        /* of the version; 0 if there is no interpreter */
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
    __u64 runtime; /* the address of _PyRuntime */
    struct python_name_offsets names;
};

/* What BPF itself learns of a process, about finding a thread's state and name. */
struct python_search {
    __s64 slot;     /* of the interpreter's pthread key, from the thread pointer; 0 until it is found */
    __u64 retry_at; /* no list of threads is searched before this time */
    __u16 threading, active, native_id, name; /* where in their dicts these keys were last time */
};

/* Start with the first three members set, and the rest 0. */
struct line_walk {
    __u32 minor;  /* of Python's version */
    __u32 target; /* the instruction's offset, in bytes */
    __u32 line;   /* the code's first line; in the end the answer, or 0 if the instruction has none */
    __u32 end;    /* of the code that the table has covered so far */
    __u32 number; /* the part of one that has been read */
    __u32 shift;
    __u32 is_amid; /* a pair, or a number */
    __u32 is_done;
};

/* A dict, and a search in it. Each slot of its hash table has the index of an entry. */
struct python_dict {
    __u64 slots, slot_count, slot_size;
    __u64 entries, entry_count, entry_size;
    __u64 values; /* 0 if they are in the entries */
    __u64 key[2], key_length;
    __u64 index;
    __u64 text[2]; /* of the key at that index */
    __u64 found;   /* the address of the value, or 0 */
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
    struct python_dict dict;
    __u8 frame_bytes[256 + 8];
    __u8 code_bytes[256 + 8];
    __u8 window[512];
};
