/* A tool's own command line, in a form that a report may show to others. */
#pragma once

#include "base/arena.h"

/* Quotes the words as a shell needs them. A URL keeps only its scheme, since any other part may be a secret.
 * NULL if memory ran out. */
const char *invocation_describe(int argc, char *const *argv, struct arena *arena);
