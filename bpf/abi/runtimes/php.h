/* What BPF and user space share about PHP. */
#pragma once

#include "bpf/abi/runtimes/interpreted.h"

/* A CHUNK_FRAME's word is a line, and above that the php_frame_flags. */
enum {
    /* The section ends with this or with CHUNK_MORE. Either holds the address of execute_ex(). */
    CHUNK_PHP_END = FIRST_INTERPRETER_CHUNK,
    /*
     * The VM keeps its opline in a register, and saves it in the frame only before calls. So the line in the
     * innermost frame may be stale, and the register may be in other use. If lines are wanted, this
     * php_oplines precedes that frame. The unwinder recovers the VM's value, which shows which of them holds.
     */
    CHUNK_PHP_OPLINES,
};

/* The low byte is the function's type. Those with a second name are as PHP has them. */
enum php_frame_flags {
    PHP_IS_BUILT_IN = 1,   /* ZEND_INTERNAL_FUNCTION */
    PHP_IS_COMPILED = 2,   /* ZEND_USER_FUNCTION */
    PHP_IS_EVALUATED = 4,  /* ZEND_EVAL_CODE */
    PHP_HAS_NAME = 1 << 8, /* the code of a file has none, nor has the built-in at the bottom of a fiber */
    PHP_HAS_CLASS = 1 << 9,
    PHP_CALLED_FROM_C = 1 << 17, /* ZEND_CALL_TOP */
    PHP_DELEGATES = 1 << 18,     /* a generator in `yield from`; a run of these goes from the outermost in */
};

struct php_oplines {
    __u64 saved;
    __u64 in_register; /* 0 unless it is in the frame's function */
    __u64 line_in_register;
};

/* Where a process has PHP, and the offsets that differ between versions. */
struct php_offsets {
    __u64 current_frame; /* the address of executor_globals.current_execute_data; 0 if there is no PHP */
    __u64 evaluator;     /* that of execute_ex() */
    __u8 opline_count;   /* these three in a zend_op_array */
    __u8 oplines;
    __u8 file;
};

/* The start of a zend_execute_data. */
struct php_frame {
    __u64 opline;
    __u64 unused[2];
    __u64 function;
    __u64 object;
    __u32 call_info;
    __u32 argument_count;
    __u64 caller;
};

/* The start of a zend_function. */
struct php_function {
    __u8 type;
    __u64 name;
    __u64 scope;
};

/* Where the verifier does not try to follow the values. */
struct php_scratch {
    __u64 next;      /* frame */
    __u64 generator; /* the next one that delegates, which goes before that frame; or 0 */
    __u64 landmark;
    __u64 flags;
    __u64 word;
    __u64 opline_register;
    __u64 strings[4], sent_strings[4]; /* a name, a class and a file, as the chunks are numbered */
    struct php_frame frame;
    struct php_function function;
};
