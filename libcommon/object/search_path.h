/* Finds libraries and programs by their bare names, as the loader and the shell would. */
#pragma once

#include "base/macros.h"

/*
 * `root` is the folder to take for the root, or -1 for ours. Each returns a path inside it, which the caller
 * frees; or NULL.
 */

/* Looks in the loader's cache for `name` or, `as_prefix`, for the first library whose name starts so. */
char *search_loader_cache(int root, const char *name, bool as_prefix);

/* Looks for a regular file in the colon-separated `folders`, which may be NULL. */
char *search_folders(int root, const char *folders, const char *name);
