/* Recognizes the file that holds a CRuby interpreter, and finds in it what stripping has left nameless. */
#pragma once

#include "base/text.h"
#include "runtimes/evaluator.h"
#include "runtimes/runtime.h"

/* The two functions that run Ruby's code. */
struct ruby_loop {
    struct evaluator entry; /* rb_vm_exec(), which is called once for each entry frame */
    struct evaluator core;  /* vm_exec_core(), which that calls unless the code has been compiled */
};

bool is_ruby(const struct object *object);

/* Fills in `info` with ELF addresses, and `loop`. For an interpreter that we cannot read it returns false, as
 * for any other file, and appends a line about that to `warnings`. */
bool ruby_detect(const struct module *module, struct ruby_info *info, struct ruby_loop *loop,
                 struct text *warnings);

extern const struct runtime_unwinder ruby_unwinder;
