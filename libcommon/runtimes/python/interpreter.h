/* Recognizes the file that holds a CPython interpreter: the offsets in its structures, and its evaluation
 * loop. */
#pragma once

#include "base/text.h"
#include "bpf/abi/runtimes/python.h"
#include "dwarf/call_frame.h"
#include "elf/module.h"

/*
 * The result has ELF addresses. For an interpreter that we cannot read it is all zeros, and a line about that
 * is appended to `warnings`. A program that names a variable of its shared libpython has only that: the
 * linker moves it into the program, by a copy relocation, and the library uses it there.
 */
struct python_offsets python_detect(const struct object *object, const char *name, struct text *warnings);

/* Adds what a file has, loaded with `bias`, to what the process's other files have. */
void python_offsets_add(struct python_offsets *process, const struct python_offsets *file, uint64_t bias);

enum {
    MAX_EVALUATOR_PARTS = 4,
};

/* The code of the evaluation loop, _PyEval_EvalFrameDefault. Finding it takes some milliseconds, so it starts
 * as all zeros, and is filled in when it is first needed. */
struct python_evaluator {
    bool is_known;
    struct function_range parts[MAX_EVALUATOR_PARTS];
};

/* Finds the parts that the compiler moved away as cold too, though a stripped file has no names for them.
 * Returns NULL if the file has no such loop. */
const struct python_evaluator *python_evaluator_find(struct python_evaluator *evaluator,
                                                     const struct object *object);

/* `evaluator` is that of the frame's module. */
bool python_is_evaluating(struct python_evaluator *evaluator, const struct frame *frame);
