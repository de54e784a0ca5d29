/* Follows a call to another file's function, as far as the caller's file tells. */
#pragma once

#include "object/object.h"

/* Returns the ELF address of the GOT slot that is used by the call that ends at `return_address`; or 0. */
uint64_t slot_of_call(const struct object *program, uint64_t return_address);
