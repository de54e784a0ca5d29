/* Compares the code of files that share a build id, and converts offsets between them. */
#pragma once

#include "elf/object.h"

/* False for a separate debug file, whose code has been taken out. */
bool object_has_code(const struct object *object);

/*
 * Whether two files can be forms of one program: their code lies at the same addresses and, if both have it,
 * is the same; if not, their symbol tables agree. Build ids alone do not show that, since some build systems
 * give unrelated programs one id.
 */
bool object_is_same_program(const struct object *a, const struct object *b);

/*
 * Converts an offset in the program's file, of which `object` may be only the debug file. objcopy moves a
 * debug file's segments, so their offsets are recomputed. False if the byte is not code, or is ambiguous.
 */
bool object_code_address(const struct object *object, uint64_t file_offset, uint64_t *elf_address);

/*
 * patchelf makes room at the start of a program that is not position-independent, so its code gets other file
 * offsets under the same build id. For such a file, returns what to add to those for an ELF address; else 0.
 */
uint64_t object_moved_code_bias(const struct object *object);
