/* Tells BPF which large frames a stack has, so that later copies leave out their insides. */
#pragma once

#include "unwind/unwinder.h"

/*
 * Updates one of the `sets` that BPF reads from what the request's unwinding has found. `copy` is as BPF made
 * it, without its outer pages.
 */
void large_frames_learn(struct large_frame_set sets[LARGE_FRAME_SETS], const struct stack_copy *copy,
                        const struct unwind_request *request);
