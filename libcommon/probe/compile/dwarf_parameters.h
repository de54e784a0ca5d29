/*
 * A user function's parameters by name.
 *
 * Unoptimized code is described as it is after the prologue, when the parameters have been stored in the
 * frame. At the entry the calling convention says where they still are. It is believed only where DWARF
 * gives no sign that the compiler has departed from it, as it may for a function that no one else can call.
 */
#pragma once

#include "probe/sites/user_sites.h"
#include "probe/types/dwarf_program.h"

/* `function` is the one that holds `site`. */
struct error *dwarf_bind_parameters(struct scope *scope, struct dwarf_program *program,
                                    const struct user_site *site, Dwarf_Die function);
