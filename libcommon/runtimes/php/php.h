/* PHP: BPF reads its frames, which then take the places of execute_ex() and of the code that the JIT made. */
#pragma once

#include "runtimes/evaluator.h"
#include "runtimes/interpreted_stack.h"

/* A file that holds an engine which we can read. */
struct php_engine {
    struct function_range execute_ex, zend_call_function, zend_fiber_switch_context; /* ELF addresses */
    struct evaluator evaluator;
};

/* One of an event's frames. */
struct php_call {
    struct frame frame;
    enum php_frame_flags flags;
};

struct php {
    const struct runtime_context *context;
    struct map engines; /* by module */
    struct interpreted_stack stack;

    /* Of the event in hand. */
    bool has_met_vm;               /* the unwinder has come to the innermost call of execute_ex() */
    uint64_t opline;               /* that this was running; 0 if that is not known */
    VECTOR(struct php_call) calls; /* from the innermost out */
    struct text name, class, file, title;
};

/* Stands for the JIT's code, from unwinding until merging. It stays only while a function is being left. */
extern const struct named_frame php_jit_frame;

extern const struct runtime_unwinder php_unwinder;

/* Returns NULL for a frame in any other file. */
const struct php_engine *php_engine_of(const struct php *php, const struct frame *frame);

bool php_is_evaluating(const struct php *php, const struct frame *frame);

generated_code_stepper php_step;

/* The `merge` of its struct runtime. */
struct error *php_merge(void *state, struct bytes section, uint32_t max_frames, struct stack *stack);
