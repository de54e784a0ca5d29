/* Which compilation unit describes which code. */
#pragma once

#include "dwarf/file.h"

/* Fills and seals `spans`. An owner is the offset of a unit's root entry. False if there are too many. */
MUST_USE bool dwarf_index_units(struct dwarf_file *file, struct spans *spans);
