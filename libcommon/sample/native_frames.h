/* --no-native: a stack as the programmer of a runtime's language thinks of it. */
#pragma once

#include "sample/numbered_stack.h"

/*
 * Keeps the frames that are some runtime's own. Whatever the innermost of those called becomes one frame,
 * named for the place where it had got to: "[libz.so.1]" or "[kernel]". The result points into `storage`,
 * which may be where the stack is, if that is as number_stack() left it.
 */
struct error *drop_native_frames(struct symbolizer *symbolizer, struct numbered_stack *stack,
                                 struct frame_numbers *storage);
