/* An event that outlives its record, because weight will be added to it later. */
#pragma once

#include "base/error.h"
#include "labels/labels.h"
#include "process/module_cache.h"
#include "unwind/stack.h"

/* All zeros is an empty one. */
struct saved_event {
    struct event_header header;
    struct label_set labels;
    struct stack stack;
};

static inline struct error *saved_event_set(struct saved_event *saved, const struct event_labels *labels,
                                            const struct stack *stack)
{
    saved->header = *labels->header;
    label_set_assign(&saved->labels, labels->set);
    TRY_ALLOC(!saved->labels.pairs.failed && stack_assign(&saved->stack, stack));
    return NULL;
}

/* Keeps the modules of its frames from being purged. */
static inline void saved_event_mark(const struct saved_event *saved)
{
    VECTOR_FOR_EACH (frame, &saved->stack.frames)
        if (frame->kind == FRAME_FILE &&
            frame->module->path[0]) /* one that is only a build id is not the cache's */
            module_cache_mark(frame->module);
}

static inline void saved_event_deinit(struct saved_event *saved)
{
    label_set_deinit(&saved->labels);
    free(saved->stack.frames.items);
}
