/* Tells from the names in a waker's kernel stack whether it was the task at all, or an interrupt. */
#pragma once

#include "base/map.h"
#include "bpf/abi/records.h"
#include "symbols/symbolizer.h"
#include "unwind/stack.h"

#define TIMER_WAKER "[timer]"

/*
 * Sets `name` to TIMER_WAKER, "[network]", "[disk]" or "[interrupt]", and cuts the interrupted task's frames
 * off `stack`; or to NULL, if the stack is the task's own. `roles` remembers what kernel addresses are.
 */
struct error *find_interrupt(struct symbolizer *symbolizer, struct map *roles, enum record_type type,
                             struct stack *stack, const char **name);
