/*
 * Names the frames in code that a JIT compiler made, from each process's perf map.
 *
 * A frame is named as it comes, because the same memory may hold other code later. One that the map does not
 * have yet, as when Java is asked for a map after the fact, is given its name when that appears.
 */
#pragma once

#include "base/text.h"
#include "process/process_table.h"
#include "unwind/stack.h"

struct jit_frames;

/* Told when addresses of a process have come to have other names. */
struct jit_listener {
    void (*names_changed)(void *context, uint32_t pid);
    void *context;
    struct text *warnings;
};

/* `proc` must outlive the result, and that the symbolizer that gets its frames. */
struct error *jit_frames_new(int proc, struct jit_listener listener, struct jit_frames **result);
void jit_frames_free(struct jit_frames *jit);

/* Takes hold of a process's /tmp once it has generated code, while it is still there. */
struct error *jit_frames_on_event(struct jit_frames *jit, const struct process_event *event);

struct error *jit_frames_name(struct jit_frames *jit, uint32_t pid, uint64_t time, struct stack *stack);

/* Reads what the maps have gained, and lets go of processes that have ended. Without `at_once`, it does so
 * only now and then. */
struct error *jit_frames_tend(struct jit_frames *jit, bool at_once);
