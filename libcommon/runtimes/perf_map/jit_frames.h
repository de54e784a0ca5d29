/*
 * Names the frames in code that a JIT compiler made, from each process's perf map.
 *
 * A frame gets the name that the map gave its address at the time of the event. If the address changed its
 * name so close to that time that the order is unknown, it gets none. One that the map did not have yet, as
 * when Java is asked for a map after the fact, gets the name that comes later, provided that only one does
 * and that the code has not been seen to change.
 */
#pragma once

#include "base/text.h"
#include "process/process_table.h"
#include "runtimes/perf_map/perf_map.h"
#include "unwind/stack.h"

struct jit_frames;

/* `proc` and `warnings` must outlive the result, and that the symbolizer that gets its frames. */
struct error *jit_frames_new(int proc, struct text *warnings, struct jit_frames **result);
void jit_frames_free(struct jit_frames *jit);

/* Takes hold of a process's /tmp once it has generated code, while it is still there. */
struct error *jit_frames_on_event(struct jit_frames *jit, const struct process_event *event);

bool stack_has_generated_code(const struct stack *stack);

/* Names such a stack, of events that happened at any times within `when`. It may have been named before.
 * `space` is NULL if it is not known. */
struct error *jit_frames_name(struct jit_frames *jit, uint32_t pid, const struct address_space *space,
                              struct time_span when, struct stack *stack);

/* Returns a descriptor that is readable when jit_frames_poll() is due earlier than usual. */
int jit_frames_timer(const struct jit_frames *jit);

/* Reads what the maps have gained, and lets go of processes that have ended. Without `at_once`, it does so
 * only now and then. */
struct error *jit_frames_poll(struct jit_frames *jit, bool at_once);
