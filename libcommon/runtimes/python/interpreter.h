/* Recognizes the file that holds a CPython interpreter, and finds out how its structures are laid out. */
#pragma once

#include "base/text.h"
#include "bpf/abi/process_info.h"
#include "elf/object.h"

/*
 * What a file has of an interpreter. A program that names a variable of its shared libpython has only that:
 * the linker moves it into the program, by a copy relocation, and the library uses it there.
 */
struct python_part {
    struct python_offsets
        layout;       /* `interpreters` counts from `runtime`; all zeros if it has no interpreter */
    uint64_t runtime; /* the addresses of _PyRuntime and PyCode_Type; 0 if they are not here */
    uint64_t code_type;
};

/*
 * Addresses in the result are ELF addresses. For an interpreter that we cannot read it is all zeros, and a
 * line about that is appended to `warnings`. Most libraries are told apart without reading their symbols.
 */
struct python_part python_study(const struct object *object, const char *name, struct text *warnings);

/* Adds a file's part, loaded with `bias`, to those of the process's other files. */
void python_part_add(struct python_part *sum, const struct python_part *part, uint64_t bias);

/* Returns the layout for BPF, which is all zeros if no part was an interpreter. */
struct python_offsets python_offsets_of(const struct python_part *sum);
