/* Puts the Python frames of a trailer in the places of the native frames that were evaluating them. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "runtimes/frame_names.h"
#include "unwind/stack.h"

/* All zeros is a fresh one. It must outlive the symbolizer that gets its frames. */
struct python_frames {
    struct frame_names names;
    struct map evaluators; /* by module */

    struct frames frames;     /* of the event in hand */
    VECTOR(size_t) call_ends; /* for each call of the evaluation loop, where its frames end among those */
    struct frames merged;
    struct text name, file, title;
};

void python_frames_deinit(struct python_frames *python);

/* Says that this module, which has an object, holds an interpreter. */
struct error *python_frames_add_interpreter(struct python_frames *python, const struct module *module);

void python_frames_forget(struct python_frames *python, const struct module *module);

/* Keeps the innermost `max_frames` of the user frames that result. A stack that has an interpreter's loop
 * without its frames, as with an empty trailer, is no longer whole. */
struct error *python_frames_merge(struct python_frames *python, struct bytes trailer, uint32_t max_frames,
                                  struct stack *stack);
