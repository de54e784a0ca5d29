/* C++ and Rust names as their authors wrote them. */
#pragma once

#include "base/arena.h"

/* Returns the demangled name, in `arena`; or `name` itself if it is not mangled or cannot be demangled. */
const char *demangle(const char *name, struct arena *arena);
