/* Finds a CPython interpreter's symbols, and its evaluation loop, in the file that holds it. */
#pragma once

#include "dwarf/call_frame.h"
#include "elf/elf_symbols.h"

#define PYTHON_RUNTIME_SECTION ".PyRuntime"

/* Whether the file defines one of the interpreter's public symbols. `symbol` may be NULL. */
bool python_defines(const struct object *object, const char *name, struct elf_symbol *symbol);

enum {
    MAX_EVALUATOR_PARTS = 4,
};

/* The code of the evaluation loop, _PyEval_EvalFrameDefault. Unused parts are empty. */
struct python_evaluator {
    struct function_range parts[MAX_EVALUATOR_PARTS];
};

/* Finds the parts that the compiler moved away as cold too, though a stripped file has no names for them. */
struct python_evaluator python_find_evaluator(const struct object *object);

bool python_evaluator_holds(const struct python_evaluator *evaluator, uint64_t elf_address);
