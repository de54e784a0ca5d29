/* Recognizes the file that holds a CPython interpreter: the offsets in its structures, and its evaluation
 * loop. */
#pragma once

#include "base/text.h"
#include "bpf/abi/runtimes/python.h"
#include "runtimes/evaluator.h"

/*
 * The result has ELF addresses. For an interpreter that we cannot read it is all zeros, and a line about that
 * is appended to `warnings`. A program that names a variable of its shared libpython has only that: the
 * linker moves it into the program, by a copy relocation, and the library uses it there.
 */
struct python_offsets python_detect(const struct object *object, const char *name, struct text *warnings);

/* Adds what a file has, loaded with `bias`, to what the process's other files have. */
void python_offsets_add(struct python_offsets *process, const struct python_offsets *file, uint64_t bias);

/* Fills in `evaluator` with _PyEval_EvalFrameDefault, the first time. Returns NULL if the file has none. */
const struct evaluator *python_evaluator_find(struct evaluator *evaluator, const struct object *object);

/* `evaluator` is that of the frame's module. */
bool python_is_evaluating(struct evaluator *evaluator, const struct frame *frame);
