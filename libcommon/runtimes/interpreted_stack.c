#include "runtimes/interpreted_stack.h"

#include "base/file.h"

void interpreted_stack_deinit(struct interpreted_stack *interpreted)
{
    frame_names_deinit(&interpreted->names);
    free(interpreted->frames.items);
    free(interpreted->call_ends.items);
    free(interpreted->merged.items);
}

void interpreted_stack_begin(struct interpreted_stack *interpreted, struct bytes section)
{
    interpreted->frames.count = interpreted->call_ends.count = 0;
    interpreted->is_cut = false;
    interpreted->is_full = section.size >= RUNTIME_CAPACITY;
}

bool chunk_next(struct reader *section, struct chunk *chunk, struct reader *contents)
{
    if (!reader_left(section))
        return false;
    reader_copy(section, chunk, sizeof(*chunk));
    *contents = reader_at(reader_take(section, chunk->size), 0);
    reader_align(section, sizeof(uint64_t));
    return true;
}

struct symbol interpreted_symbol(const char *name, const char *path, uint32_t line, enum code_origin origin)
{
    return (struct symbol){.name = name,
                           .file = line && *path ? path : NULL,
                           .line = line,
                           .script = *path ? path_base_name(path) : NULL,
                           .origin = origin};
}

struct error *interpreted_stack_add(struct interpreted_stack *interpreted, struct symbol function)
{
    const struct named_frame frame = {.runtime = interpreted->runtime, .physical = function}, *named;

    TRY(frame_names_add(&interpreted->names, &frame, &named));
    TRY_ALLOC(VECTOR_PUSH(&interpreted->frames, frame_of_name(named)));
    return NULL;
}

struct error *interpreted_stack_end_call(struct interpreted_stack *interpreted)
{
    TRY_ALLOC(VECTOR_PUSH(&interpreted->call_ends, interpreted->frames.count));
    return NULL;
}

/* Moves on to the end of the call numbered `call`. */
static void take_frames(struct interpreted_stack *interpreted, size_t *taken, size_t call)
{
    while (*taken < interpreted->call_ends.items[call])
        interpreted->merged.items[interpreted->merged.count++] = interpreted->frames.items[(*taken)++];
}

void interpreted_stack_limit_depth(const struct interpreted_stack *interpreted, uint32_t max_frames,
                                   struct stack *stack)
{
    if (stack->frames.count - stack->kernel_count <= max_frames)
        return;

    /* Beyond a cut, the stack is taken to be as deep again. */
    const size_t depth = (stack->frames.count - stack->kernel_count) * (interpreted->is_cut ? 2 : 1);

    stack->needs.frames = (uint32_t)MAX(stack->needs.frames, depth);
    stack->frames.count = stack->kernel_count + max_frames;
    stack->user_end = STACK_DEPTH_LIMIT;
}

struct error *interpreted_stack_merge(struct interpreted_stack *interpreted, evaluator_matcher *match,
                                      void *context, uint32_t max_frames, struct stack *stack)
{
    const struct frames native = stack->frames;
    const size_t count = interpreted->frames.count, ended = interpreted->call_ends.count;
    size_t evaluating = 0, taken = 0;

    if (count > (ended ? interpreted->call_ends.items[ended - 1] : 0))
        TRY(interpreted_stack_end_call(interpreted));
    for (size_t i = stack->kernel_count, length; i < native.count; i += MAX(length, 1)) {
        length = match(context, &native.items[i], native.count - i);
        evaluating += length > 0;
    }

    const size_t calls = interpreted->call_ends.count;
    if (stack->user_end == STACK_WHOLE &&
        (interpreted->is_cut || (evaluating && !count) || evaluating > calls + 1))
        stack->user_end =
            RUNTIME_END(interpreted->runtime, interpreted->is_full ? INTERPRETED_CUT : INTERPRETED_UNREAD);
    if (!count || native.count == stack->kernel_count)
        return NULL;

    /*
     * Calls are paired with native frames from the inside out. In two whole stacks, one too many on either
     * side is the innermost: the loop is being entered or left.
     */
    const bool are_whole = stack->user_end == STACK_WHOLE;
    bool skips_first = are_whole && evaluating == calls + 1;
    size_t call = are_whole && evaluating && calls == evaluating + 1;

    interpreted->merged.count = 0;
    TRY_ALLOC(VECTOR_RESERVE(&interpreted->merged, native.count + count));
    for (size_t i = 0; i < native.count;) {
        const size_t length =
            i < stack->kernel_count ? 0 : match(context, &native.items[i], native.count - i);
        const size_t end = i + MAX(length, 1);

        if (length && !skips_first && call < calls) {
            take_frames(interpreted, &taken, call++);
            i = end;
        }
        while (i < end)
            interpreted->merged.items[interpreted->merged.count++] = native.items[i++];
        skips_first &= !length;
    }
    take_frames(interpreted, &taken, calls - 1);
    stack->frames = interpreted->merged;
    interpreted->merged = native;
    interpreted_stack_limit_depth(interpreted, max_frames, stack);
    return NULL;
}
