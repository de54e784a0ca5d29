/* The kernel frames that are there only because we are tracing. */
#pragma once

#include "symbols/symbolizer.h"
#include "unwind/stack.h"

/* Removes them from the kernel stack. */
struct error *drop_tracer_frames(struct symbolizer *symbolizer, struct stack *stack);
