#include "capture/large_frames.h"

#include "base/memory.h"

enum {
    /* A frame has its saved registers at one end or the other, and its callee's arguments at the bottom. */
    FRAME_EDGE = 2048,
};

static bool overlaps(struct stack_span span, uint64_t start, uint64_t end)
{
    return span.address < end && start < span.address + span.size;
}

/* Drops the frames whose insides reach between the two addresses. */
static void forget(struct large_frame_set *set, uint64_t start, uint64_t end)
{
    struct large_frame_set kept = {0};
    size_t count = 0;

    for (size_t i = 0; i < MAX_LARGE_FRAMES; i++)
        if (!overlaps(set->frames[i].inside, start, end))
            kept.frames[count++] = set->frames[i];
    *set = kept;
}

/* A full set loses its smallest frame. */
static void insert(struct large_frame_set *set, struct large_frame frame)
{
    size_t at = 0;

    forget(set, frame.inside.address, frame.inside.address + frame.inside.size);
    for (size_t i = 1; i < MAX_LARGE_FRAMES; i++)
        if (set->frames[i].inside.size < set->frames[at].inside.size)
            at = i;
    for (; at && set->frames[at - 1].inside.address > frame.inside.address; at--)
        set->frames[at] = set->frames[at - 1];
    for (; at + 1 < MAX_LARGE_FRAMES && set->frames[at + 1].inside.size &&
           set->frames[at + 1].inside.address < frame.inside.address;
         at++)
        set->frames[at] = set->frames[at + 1];
    set->frames[at] = frame;
}

static bool try_return_slot(struct stack_memory *memory, uint64_t slot, uint64_t caller,
                            struct large_frame *frame)
{
    uint64_t word;

    if (!stack_memory_read(memory, slot, &word) || strip_pac(word) != caller)
        return false;
    frame->return_slot = slot;
    frame->return_address = word;
    return true;
}

static struct large_frame describe(const struct frame_extent *extent, struct stack_memory memory)
{
    const uint64_t start = align_up(extent->bottom + FRAME_EDGE, ARCH_PAGE_SIZE);
    struct large_frame frame = {
        .inside = {start, (extent->top - FRAME_EDGE - start) / ARCH_PAGE_SIZE * ARCH_PAGE_SIZE}};

    for (uint64_t offset = 0; extent->caller && offset < FRAME_EDGE; offset += sizeof(offset))
        if (try_return_slot(&memory, extent->top - sizeof(offset) - offset, extent->caller, &frame) ||
            (ARCH_HAS_LINK_REGISTER &&
             try_return_slot(&memory, extent->bottom + offset, extent->caller, &frame)))
            break;
    return frame;
}

void large_frames_learn(struct large_frame_set sets[LARGE_FRAME_SETS], const struct stack_copy *copy,
                        const struct unwind_request *request)
{
    const struct frame_extents *found = request->large_frames;

    if (!copy->limit && !copy->gap_count)
        return;

    struct large_frame_set *shared = &sets[large_frame_set_of(copy->full_top)], set = *shared;
    if (found->missed)
        forget(&set, found->missed, found->missed + sizeof(uint64_t));
    for (size_t i = 0; i < found->count; i++)
        insert(&set, describe(&found->items[i],
                              (struct stack_memory){.copy = request->copy, .bytes = request->stack_bytes}));
    if (memcmp(shared, &set, sizeof(set)) != 0)
        *shared = set;
}
