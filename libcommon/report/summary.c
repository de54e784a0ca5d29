#include "report/summary.h"

#include "base/hash.h"

void summary_deinit(struct summary *summary)
{
    map_deinit_with_values(&summary->nameless);
}

static struct error *blame(struct summary *summary, const struct nameless_file *file, uint64_t value)
{
    const char *description = file ? file->description : "no known file";
    const size_t size = strlen(description) + 1;
    const uint64_t key = hash_bytes(description, size);
    struct nameless *entry = map_get(&summary->nameless, key);

    if (!entry) {
        AUTO_FREE struct nameless *fresh = calloc(1, sizeof(*fresh) + size);

        TRY_ALLOC(fresh && map_put(&summary->nameless, key, fresh));
        entry = TAKE(fresh);
        entry->is_in_file = file;
        entry->has_debug_symbols = file && file->has_debug_symbols;
        memcpy(entry->description, description, size);
    }
    if (entry->last_row != summary->rows)
        entry->stacks += value;
    entry->last_row = summary->rows;
    return NULL;
}

static struct error *add_frames(struct summary *summary, struct symbolizer *symbolizer,
                                struct stack_part part, uint64_t value)
{
    for (size_t i = 0; i < part.count; i++) {
        const struct named_frame *named;

        TRY(symbolizer_name(symbolizer, part.frames[i], &named));
        summary->frames += value;
        if (named->is_named)
            summary->named_frames += value;
        else if (named->frame.kind == FRAME_ANONYMOUS)
            summary->has_unnamed_jit = true;
        else if (named->frame.kind != FRAME_KERNEL && named->frame.kind != FRAME_NAMED &&
                 !(named->frame.module && named->frame.module->special > SPECIAL_VDSO))
            TRY(blame(summary, named->nameless_in, value));
    }
    return NULL;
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
    for (size_t i = 0; i < tally_row_count(tally); i++) {
        const struct tally_row row = tally_row(tally, i);

        TRY(summary_add(summary, symbolizer, &row.stack, &row.weight));
    }
    return NULL;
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
        .untimed = summary->untimed - earlier->untimed,
        .skipped = summary->skipped - earlier->skipped,
        .sampled = summary->sampled - earlier->sampled,
        .reported = summary->reported - earlier->reported,
        .filtered = summary->filtered - earlier->filtered,
        .frames = summary->frames - earlier->frames,
        .named_frames = summary->named_frames - earlier->named_frames,
    };

    for (size_t i = 0; i < LOSS_COUNT; i++)
        part.lost[i] = summary->lost[i] - earlier->lost[i];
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
    const struct nameless *a = ((const struct map_slot *)left)->value,
                          *b = ((const struct map_slot *)right)->value;

    return COMPARE(b->stacks, a->stacks) ?: strcmp(a->description, b->description);
}

bool summary_rank_nameless(const struct summary *summary, struct culprits *culprits)
{
    MAP_FOR_EACH (slot, &summary->nameless)
        if (!VECTOR_PUSH(culprits, *slot))
            return false;
    VECTOR_SORT(culprits, most_stacks_first);
    return true;
}

void summary_keep_worst_files(struct summary *summary)
{
    enum {
        KEPT = 64
    };
    AUTO_VECTOR struct culprits culprits = {0};

    summary_rank_nameless(summary, &culprits);
    for (size_t i = KEPT; i < culprits.count; i++)
        free(map_remove(&summary->nameless, culprits.items[i].key));
}
