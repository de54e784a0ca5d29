/* Reads C++ and Rust names as `nm -C` prints them, with their double colons, spaces and brackets. */
#pragma once

#include "base/reader.h"

/*
 * Returns the length of such a name at the start of a probe's text, with any version and offset; or 0 if it
 * is a plain one. It ends before a predicate, a format, or a signature, which names a parameter.
 */
size_t demangled_name_length(const char *text);

/* Whether `name` has a wildcard that is not a pointer, an operator, an array or a tag. */
bool demangled_name_has_wildcards(const char *name);

/* Whether `wanted` is `name`, less any of: return type, template arguments, ABI tags and parameter list. */
bool demangled_name_matches(const char *name, const char *wanted);

/* Returns `name` without its return type and parameter list. */
struct bytes demangled_name_bare(const char *name);
