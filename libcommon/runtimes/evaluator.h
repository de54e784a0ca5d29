/* The native code of an interpreter's evaluation loop, whose frames give way to the interpreted ones. */
#pragma once

#include "dwarf/call_frame.h"
#include "elf/module.h"

enum {
    MAX_EVALUATOR_PARTS = 4,
};

/* Finding it takes some milliseconds, so it starts as all zeros, and is filled in when it is first needed. */
struct evaluator {
    bool is_known;
    struct function_range parts[MAX_EVALUATOR_PARTS]; /* ELF addresses; the first has the entry */
};

/* Fills it in from the loop's function. That finds the parts that the compiler moved away as cold too, though
 * a stripped file has no names for them. */
void evaluator_find(struct evaluator *evaluator, const struct object *object, struct function_range function);

/* `evaluator` is that of the frame's module. */
bool evaluator_has_frame(const struct evaluator *evaluator, const struct frame *frame);
