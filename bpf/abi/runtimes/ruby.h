/* What BPF and user space share about CRuby. */
#pragma once

#include "bpf/abi/runtimes/interpreted.h"
#include "bpf/abi/tls_route.h"

/*
 * A web framework's stack is hundreds of frames deep, and comes back to the same files and classes. So a text
 * is sent once in an event, into a numbered slot, and frames refer to that. Each kind has slots of its own.
 */
enum ruby_text {
    RUBY_NAME,
    RUBY_CLASS,
    RUBY_FILE,
    RUBY_TEXT_KINDS,
};

enum {
    RUBY_SLOTS = 128,

    /* The flags of CHUNK_FRAME_NAME + `enum ruby_text` are the slot, and perhaps this. */
    RUBY_IS_SINGLETON = RUBY_SLOTS, /* the method is the class's own, and not its instances' */

    CHUNK_RUBY_COLLECTING = FIRST_INTERPRETER_CHUNK, /* the thread is in the garbage collector */
};

/* What a CHUNK_FRAME holds. */
union ruby_frame {
    struct {
        union {
            __u32 line;
            __u32 function; /* of a C method, which has no file: the low half of its address */
        };
        __u8 slots[RUBY_TEXT_KINDS]; /* RUBY_SLOTS for none */
        __u8 is_entry;               /* a call of the evaluation loop began with it */
    };
    __u64 word;
};

/* What has not moved from 3.1 to 4.0: offsets, in the structure that each group names. */
enum {
    RUBY_EC_STACK = 0, /* rb_execution_context_t */
    RUBY_EC_STACK_WORDS = 8,
    RUBY_EC_FRAME = 16,
    RUBY_EC_THREAD = 48,
    RUBY_MACHINE_STACK_START = 0, /* its `machine`; the start is the top */
    RUBY_MACHINE_STACK_MAXSIZE = 16,
    RUBY_THREAD_RACTOR = 24, /* rb_thread_t */
    RUBY_THREAD_VM = 32,
    RUBY_FRAME_PC = 0, /* rb_control_frame_t */
    RUBY_FRAME_ISEQ = 16,
    RUBY_FRAME_ENV = 32,
    RUBY_ENV_METHOD = 0, /* the three words that end where a frame's `ep` points */
    RUBY_ENV_OUTER = 8,
    RUBY_ENV_FLAGS = 16,
    RUBY_SVAR_METHOD = 8,  /* struct vm_svar */
    RUBY_METHOD_CLASS = 8, /* rb_callable_method_entry_t */
    RUBY_METHOD_DEFINITION = 16,
    RUBY_DEFINITION_CODE = 8, /* rb_method_definition_t */
    RUBY_DEFINITION_ID = 32,
    RUBY_ISEQ_BODY = 16,      /* rb_iseq_t */
    RUBY_BODY_CODE_WORDS = 4, /* struct rb_iseq_constant_body */
    RUBY_BODY_CODE = 8,
    RUBY_BODY_PATH = 64,
    RUBY_BODY_LABEL = 80,
    RUBY_LINES_COUNT = 16, /* struct iseq_insn_info */
    RUBY_LINES_INDEX = 24,
    RUBY_OBJECT_CLASS = 8,   /* struct RBasic */
    RUBY_STRING_LENGTH = 16, /* struct RString */
    RUBY_STRING_BYTES = 24,
    RUBY_ARRAY_EMBEDDED = 16, /* struct RArray */
    RUBY_ARRAY_ELEMENTS = 32,
    RUBY_SYMBOLS_BY_ID = 16, /* rb_symbols_t */

    RUBY_3_1_CLASS_EXTENSION = 24, /* struct RClass */
    RUBY_3_1_EXTENSION_VARIABLES = 8,
    RUBY_3_1_TABLE_END = 40, /* st_table; the pointer to its entries follows */
    RUBY_3_2_CLASS_VARIABLES = 32,
    RUBY_3_2_VM_SHAPES = 376,
    RUBY_3_2_SHAPE_ID = 8, /* rb_shape_t */
    RUBY_3_2_SHAPE_COUNT = 16,
    RUBY_3_2_SHAPE_PARENT = 28,
    RUBY_3_2_SHAPE_SIZE = 32,
};

/* What has. */
struct ruby_offsets {
    __u8 version; /* 34 for 3.4 */
    __u8 frame_size;
    __u8 body_lines;
    __u8 body_method; /* the iseq that a block is written in */
    __u8 class_name;  /* 0 where this and the next are hidden instance variables */
    __u8 class_attached;
    __u8 last_operator; /* among IDs */
    __u8 ec_machine;    /* 0 if unknown */
    __u16 singleton_flag;
    __u16 attached_id;
    __u16 thread_name;
    __u16 ractor_running; /* the context that holds the ractor's lock */
};

/* Where a process keeps things. Any but `context` may be 0, and then less is known of its frames. */
struct ruby_info {
    struct tls_route context; /* ruby_current_ec; absent if there is no interpreter */
    __u64 symbols;            /* the address of ruby_global_symbols */
    __u64 class_name_id;      /* the address of the ID of __classpath__ */
    struct ruby_offsets offsets;
    __u16 vm_heap;   /* the offset of the pointer to the collector's state */
    __u8 heap_flags; /* the offset there of the byte that has `during_gc` */
    __u8 is_musl;
};

/* Addresses in a process. */
struct ruby_vm_stack {
    __u64 start, end;
};

/* The main thread's native stack, as the kernel has it. */
struct ruby_main_stack {
    __u64 start, size;
};

struct ruby_scratch {
    struct ruby_info ruby;
    __u32 steps[5]; /* where each of the nested coroutines goes on */

    /* What to read next: into `bytes`, or into a chunk if that has a kind. */
    __u64 address, size;
    __u16 chunk_kind, chunk_flags;
    __u16 is_damaged;

    __u64 context, vm;
    __u64 sp; /* 0 on a signal stack */
    struct ruby_main_stack main_stack;
    __u64 yjit_context;          /* the register in which YJIT's code keeps that */
    __u64 innermost, frame, end; /* control frames */
    __u64 pc, iseq, flags, method_code;
    __u64 keys[RUBY_TEXT_KINDS]; /* what leads to each of the frame's texts, or 0 */
    union ruby_frame result;
    __u64 kind, value, id, cursor, left, position, rank;

    __u64 salt; /* differs between events, so that `sent` needs no clearing */
    __u64 sent[RUBY_TEXT_KINDS][RUBY_SLOTS];
    __u8 bytes[256 + 8];
};
