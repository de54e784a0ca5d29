/* Names that a compiler or glibc's build derives from those in the source. */
#pragma once

#include <stdbool.h>

/* Inside glibc, `name` is called as __GI_name, which no other library can replace. */
bool is_glibc_alias(const char *name);

/* Whether gcc split `part` off from `function`, which then calls it. Both are demangled, or neither is. */
bool is_split_off_part(const char *part, const char *function);
