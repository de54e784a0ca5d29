/* Recognizes the file that holds a CPython interpreter, and finds out how its structures are laid out. */
#pragma once

#include "base/text.h"
#include "bpf/process_layout.h"
#include "object/function_ranges.h"

/*
 * Addresses in the result are ELF addresses. It is all zeros for any other file, and for an interpreter that
 * we cannot read; then a line about that is appended to `warnings`. Most files are told apart without reading
 * their symbols.
 */
struct python_layout python_study(const struct object *object, const char *name, struct text *warnings);

enum {
    MAX_EVALUATOR_PARTS = 4,
};

/* The code of the evaluation loop, _PyEval_EvalFrameDefault. Unused parts are empty. */
struct python_evaluator {
    struct function_range parts[MAX_EVALUATOR_PARTS];
};

/* Finds the parts that the compiler moved away as cold too, though a stripped file has no names for them. */
struct python_evaluator python_find_evaluator(const struct object *object);
