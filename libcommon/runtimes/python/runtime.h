/* CPython: puts the frames that BPF has read in the places of the native frames that were evaluating them. */
#pragma once

#include "runtimes/interpreted_stack.h"

#define STACK_PYTHON_CUT RUNTIME_END(RUNTIME_PYTHON, INTERPRETED_CUT)
#define STACK_PYTHON_UNREAD RUNTIME_END(RUNTIME_PYTHON, INTERPRETED_UNREAD)

extern const struct runtime_unwinder python_unwinder;
