/*
 * Code that a process has copied out of its file into anonymous memory at the same address, to have it on
 * huge pages. Only the bytes can show that it is still that file's.
 */
#pragma once

#include "process/address_space.h"

/* Whether the thread's memory holds the code that `mapping` would. */
bool text_copy_check(uint32_t tid, const struct mapping *mapping);

/* Finds the part of `anonymous` that is a copy of the code of a file, given any other mapping of that. */
bool text_copy_find(uint32_t tid, const struct mapping *anonymous, const struct mapping *neighbour,
                    struct mapping *copy);
