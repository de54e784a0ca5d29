/* Finds libraries and programs by their bare names, as the loader and the shell would. */
#pragma once

#include "base/reader.h"

/*
 * `root` is the directory to take for the root, or -1 for ours. Each returns a path inside it, which the
 * caller frees; or NULL.
 */

/* Looks in the loader's cache for `name` or, `as_prefix`, for the first library whose name starts so. */
char *search_loader_cache(int root, const char *name, bool as_prefix);
char *search_loader_cache_bytes(struct bytes file, const char *name, bool as_prefix);

/* Looks for a regular file in the colon-separated `directories`, which may be NULL. */
char *search_directories(int root, const char *directories, const char *name);

/* Looks in one directory for the library `name` or, with `any_version`, the newest with that stem. */
char *search_library_directory(int root, const char *directory, const char *name, bool any_version);

/* Whether `file_name` is `stem` ("libssl.so") with or without a version: libssl.so.3, libssl-1.0.so. */
bool library_has_stem(const char *file_name, const char *stem);
