#include "sample/summary.h"

#include "base/hash.h"
#include "runtimes/frame_names.h"

void summary_deinit(struct summary *summary)
{
    map_deinit_with_values(&summary->nameless);
    map_deinit_with_values(&summary->dead_ends);
}

static struct error *blame(struct summary *summary, enum stack_end end, const struct nameless_file *file,
                           uint64_t value)
{
    struct map *map = end == STACK_WHOLE ? &summary->nameless : &summary->dead_ends;
    const char *description = file ? file->description : "no known file";
    const size_t size = strlen(description) + 1;
    const uint64_t key = hash_bytes(description, size) + end;
    struct culprit *entry = map_get(map, key);

    if (!entry) {
        AUTO_FREE struct culprit *fresh = calloc(1, sizeof(*fresh) + size);

        TRY_ALLOC(fresh && map_put(map, key, fresh));
        entry = TAKE(fresh);
        entry->end = end;
        entry->is_in_file = file;
        entry->cause = file ? file->cause : NAMELESS_NO_SYMBOLS;
        memcpy(entry->description, description, size);
    }
    if (entry->last_row != summary->rows)
        entry->stacks += value;
    entry->frames += value;
    summary->needs.memory = MAX(summary->needs.memory, file ? file->memory_need : 0);
    entry->last_row = summary->rows;
    return NULL;
}

/* Whether any file could give the frame a name. */
static bool could_be_named(const struct frame *frame)
{
    return frame->kind != FRAME_KERNEL && frame->kind != FRAME_NAMED &&
           !(frame->module && frame->module->special);
}

static struct error *add_frames(struct summary *summary, struct symbolizer *symbolizer,
                                struct stack_part part, uint64_t value)
{
    const struct named_frame *named = NULL;

    for (size_t i = 0; i < part.count; i++) {
        TRY(symbolizer_name(symbolizer, part.frames[i], &named));
        summary->frames += value;
        summary->ran_out_of_names |= !named->is_named && !strcmp(named->physical.name, TOO_MANY_NAMES);
        if (named->is_named)
            summary->named_frames += value;
        else if (named->frame.kind == FRAME_ANONYMOUS || named->jit_runtime)
            summary->unnamed_jit_frames += value;
        else if (could_be_named(&named->frame))
            TRY(blame(summary, STACK_WHOLE, named->nameless_in, value));
        if (named->lacks_perf_map)
            summary->without_perf_map[named->jit_runtime] += value;
    }
    if (part.end == STACK_GENERATED_CODE && named)
        summary->jit_dead_ends[named->jit_runtime] += value;
    if (part.end == STACK_WHOLE || !named || named->frame.kind != FRAME_FILE || !named->module_name)
        return NULL;
    if (part.end == STACK_FILE_GONE)
        summary->file_faults[module_fault(named->frame.module)] += value;
    return blame(summary, part.end, &(struct nameless_file){.description = named->module_name}, value);
}

struct error *summary_add(struct summary *summary, struct symbolizer *symbolizer,
                          const struct numbered_stack *stack, const struct weight *weight)
{
    const uint64_t value = weight->value;

    summary->rows++;
    summary->events += weight->events;
    summary->reported += value;
    summary->ends[stack->user.end ?: stack->kernel.end] += value;
    TRY(add_frames(summary, symbolizer, stack->kernel, value));
    return add_frames(summary, symbolizer, stack->user, value);
}

struct error *summary_add_tally(struct summary *summary, struct symbolizer *symbolizer,
                                const struct tally *tally)
{
    const struct tally_needs needs = tally_needs(tally);

    summary->needs.rows = MAX(summary->needs.rows, needs.rows);
    summary->needs.memory = MAX(summary->needs.memory, needs.memory);
    for (size_t i = 0; i < tally_row_count(tally); i++) {
        const struct tally_row row = tally_row(tally, i);

        TRY(summary_add(summary, symbolizer, &row.stack, &row.weight));
    }
    return NULL;
}

void summary_note_needs(struct summary *summary, const struct stack *stack)
{
    summary->needs.frames = MAX(summary->needs.frames, stack->needs.frames);
    summary->needs.stack_bytes = MAX(summary->needs.stack_bytes, stack->needs.bytes);
}

void summary_add_troubles(struct summary *summary, uint32_t troubles, uint64_t value)
{
    for (size_t i = 0; troubles && i < LABEL_TROUBLE_COUNT; i++)
        summary->label_troubles[i] += (troubles >> i & 1) * value;
}

uint64_t summary_lost(const struct summary *summary)
{
    uint64_t lost = 0;

    for (size_t i = 0; i < LOSS_COUNT; i++)
        lost += summary->lost[i];
    return lost;
}

struct summary summary_since(const struct summary *summary, const struct summary *earlier)
{
    struct summary part = {
        .unit = summary->unit,
        .counts_time = summary->counts_time,
        .is_raw = summary->is_raw,
        .events = summary->events - earlier->events,
        .skipped = summary->skipped - earlier->skipped,
        .sampled = summary->sampled - earlier->sampled,
        .reported = summary->reported - earlier->reported,
        .filtered = summary->filtered - earlier->filtered,
        .frames = summary->frames - earlier->frames,
        .named_frames = summary->named_frames - earlier->named_frames,
        .mapping_overflows = summary->mapping_overflows,
        .needs = summary->needs,
        .memory_limit = summary->memory_limit,
        .ran_out_of_memory = summary->ran_out_of_memory,
        .has_largest_copies = summary->has_largest_copies,
    };

    memcpy((void *)part.cures, (const void *)summary->cures, sizeof(part.cures));
    for (size_t i = 0; i < LOSS_COUNT; i++)
        part.lost[i] = summary->lost[i] - earlier->lost[i];
    for (size_t i = 0; i < MISS_COUNT; i++)
        part.missed[i] = summary->missed[i] - earlier->missed[i];
    for (size_t i = 0; i < STACK_END_COUNT; i++)
        part.ends[i] = summary->ends[i] - earlier->ends[i];
    for (size_t i = 0; i < LABEL_TROUBLE_COUNT; i++)
        part.label_troubles[i] = summary->label_troubles[i] - earlier->label_troubles[i];
    /* What BPF has seen and we have not read yet belongs to the next part. */
    part.seen = part.reported + part.filtered + summary_lost(&part);
    return part;
}

static int most_stacks_first(const void *left, const void *right)
{
    const struct culprit *a = ((const struct map_slot *)left)->value,
                         *b = ((const struct map_slot *)right)->value;

    return COMPARE(b->stacks, a->stacks) ?: strcmp(a->description, b->description);
}

bool culprits_rank(const struct map *map, struct culprits *culprits)
{
    MAP_FOR_EACH (slot, map)
        if (!VECTOR_PUSH(culprits, *slot))
            return false;
    VECTOR_SORT(culprits, most_stacks_first);
    return true;
}

static void keep_worst(struct map *map)
{
    enum {
        KEPT = 64
    };
    AUTO_VECTOR struct culprits culprits = {0};

    culprits_rank(map, &culprits);
    for (size_t i = KEPT; i < culprits.count; i++)
        free(map_remove(map, culprits.items[i].key));
}

void summary_keep_worst_files(struct summary *summary)
{
    keep_worst(&summary->nameless);
    keep_worst(&summary->dead_ends);
}
