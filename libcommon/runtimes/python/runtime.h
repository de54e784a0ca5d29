/* CPython: puts the frames that BPF has read in the places of the native frames that were evaluating them. */
#pragma once

#include "runtimes/runtime.h"

#define STACK_PYTHON_CUT RUNTIME_END(RUNTIME_PYTHON, 0)
#define STACK_PYTHON_UNREAD RUNTIME_END(RUNTIME_PYTHON, 1)

extern const struct runtime_unwinder python_unwinder;
