/* The stubs through which a file calls the functions of others. No symbol table has them. */
#pragma once

#include "base/text.h"
#include "elf/object.h"

/* Keeps their list in a file of extracted symbols. */
#define PLT_LIST_SECTION ".wholestack.plt"

/* Appends for each stub its first ELF address and the one past its last, as 8 bytes each, and then the name
 * of the function that it leads to, with a NUL. */
void plt_list(const struct object *program, struct text *list);

/* Returns the ELF address of the GOT slot that a stub jumps through, or 0 if there is no stub. */
uint64_t plt_stub_slot(const struct object *program, uint64_t elf_address);
