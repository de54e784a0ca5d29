/* Finds the frame that says most about a stack to the program's author. */
#pragma once

#include "sample/numbered_stack.h"

/*
 * Finds the innermost function, inlined or not, that is the application's own; failing that, the innermost of
 * a package or library that it uses. Those of libc, of runtimes and of their standard libraries never count,
 * so the result may be NULL. It lives as long as the symbolizer, and is shown by symbol_title().
 */
struct error *find_application_frame(struct symbolizer *symbolizer, struct stack_part user,
                                     const struct symbol **result);
