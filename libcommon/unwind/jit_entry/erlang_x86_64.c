/*
 * Erlang. A scheduler's thread calls process_main() once, and that never returns, so its return address
 * cannot be stale. The Erlang functions below it are on another stack.
 */
#include "unwind/jit_entry/search.h"

enum {
    BEAM_REACH = 128 << 10, /* the generated process_main() has the VM's registers in its frame */
    MAX_SCHEDULERS = 4096,
};

static bool is_beam_entry(const struct search *search, const struct cursor *candidate)
{
    const struct elf_range main = file_of(candidate, &candidate->frame)->beam_main;

    (void)search;
    return main.size &&
           (frame_is_in(&candidate->frame, main) || frame_callee(&candidate->frame) == main.start);
}

/* Generated code goes back to the thread's own stack to call the VM. */
static bool has_called_beam(const struct cursor *cursor)
{
    return cursor->request->jit_entries && file_of(cursor, &cursor->callee)->beam_main.size;
}

bool erlang_find_entry(const struct cursor *cursor, struct cursor *entry)
{
    const uint64_t sp = stack_pointer(cursor);

    return has_called_beam(cursor) && !jit_entry_recall(cursor).count &&
           search_entry(cursor, (struct search){.from = sp, .to = sp + BEAM_REACH, .accepts = is_beam_entry},
                        entry);
}

struct scheduler {
    uint32_t pid;
    size_t count;
    struct frame frames[]; /* their modules may have been freed */
};

void jit_entry_remember(const struct cursor *cursor, const struct frame *frames, size_t count)
{
    if (!has_called_beam(cursor))
        return;

    struct map *schedulers = &cursor->request->jit_entries->schedulers;
    struct scheduler *scheduler = malloc(sizeof(*scheduler) + count * sizeof(*frames));

    if (schedulers->count >= MAX_SCHEDULERS)
        map_deinit_with_values(schedulers);
    free(map_remove(schedulers, cursor->request->tid));
    if (!scheduler || !map_put(schedulers, cursor->request->tid, scheduler)) {
        free(scheduler);
        return;
    }
    *scheduler = (struct scheduler){cursor->request->pid, count};
    memcpy(scheduler->frames, frames, count * sizeof(*frames));
}

struct frames jit_entry_recall(const struct cursor *cursor)
{
    const struct unwind_request *request = cursor->request;
    struct scheduler *scheduler =
        request->jit_entries ? map_get(&request->jit_entries->schedulers, request->tid) : NULL;

    if (!scheduler || scheduler->pid != request->pid)
        return (struct frames){0};
    /* The thread's id may be another program's by now. */
    for (const struct frame *frame = scheduler->frames; frame < scheduler->frames + scheduler->count;
         frame++) {
        struct frame now;

        if (!cursor_locate(cursor, frame->address, frame->after_call, &now) || now.module != frame->module ||
            now.offset != frame->offset)
            return (struct frames){0};
    }
    return (struct frames){.items = scheduler->frames, .count = scheduler->count};
}
