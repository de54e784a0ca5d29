#include "sample/selection.h"

#include "base/map.h"

enum verdict {
    NOT_TRIED,
    MATCHES,
    DIFFERS,
};

static bool frame_matches(const regex_t *focus, const struct named_frame *named)
{
    SCOPED(text) struct text title = {0};

    for (size_t i = 0; i < named->inlined_count; i++)
        if (!regexec(focus, symbol_title(&named->inlined[i], &title), 0, NULL, 0))
            return true;
    return !regexec(focus, symbol_title(&named->physical, &title), 0, NULL, 0);
}

/* `verdicts` are by frame. */
static struct error *search_part(const regex_t *focus, struct symbolizer *symbolizer, struct stack_part part,
                                 struct map *verdicts, bool *found)
{
    for (size_t i = 0; i < part.count && !*found; i++) {
        uintptr_t verdict = (uintptr_t)map_get(verdicts, part.frames[i]);
        const struct named_frame *named;

        if (verdict == NOT_TRIED) {
            TRY(symbolizer_name(symbolizer, part.frames[i], &named));
            verdict = frame_matches(focus, named) ? MATCHES : DIFFERS;
            TRY_ALLOC(map_put(verdicts, part.frames[i], (void *)verdict));
        }
        *found = verdict == MATCHES;
    }
    return NULL;
}

static uint64_t sum_of(const struct aggregate *aggregate)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < aggregate_row_count(aggregate); i++)
        sum += aggregate_row(aggregate, i).weight.value;
    return sum;
}

static uint64_t nearest_tick(uint64_t time)
{
    return (time + TICK_LENGTH / 2) / TICK_LENGTH * TICK_LENGTH;
}

struct error *selection_apply(const struct selection *selection, struct aggregate *aggregate,
                              struct symbolizer *symbolizer, struct time_span *covers, uint64_t *dropped)
{
    const uint64_t start = covers->from, before = sum_of(aggregate);
    const struct time_span span = {selection->from ? nearest_tick(start + selection->from) : 0,
                                   selection->until ? nearest_tick(start + selection->until) : UINT64_MAX};
    const bool has_times = selection_has_times(selection);
    SCOPED(map) struct map verdicts = {0};

    *dropped = 0;
    if (!has_times && !selection->focus)
        return NULL;

    AUTO_FREE bool *keeps = calloc(aggregate_row_count(aggregate) + 1, sizeof(*keeps));
    TRY_ALLOC(keeps);
    for (size_t i = 0; i < aggregate_row_count(aggregate); i++) {
        const struct numbered_stack stack = aggregate_row(aggregate, i).stack;

        keeps[i] = !selection->focus;
        TRY(search_part(selection->focus, symbolizer, stack.user, &verdicts, &keeps[i]));
        TRY(search_part(selection->focus, symbolizer, stack.kernel, &verdicts, &keeps[i]));
        FOR_EACH_LINK (link, &stack) {
            TRY(search_part(selection->focus, symbolizer, link.stack.user, &verdicts, &keeps[i]));
            TRY(search_part(selection->focus, symbolizer, link.stack.kernel, &verdicts, &keeps[i]));
        }
    }
    TRY(aggregate_narrow(aggregate, keeps, has_times ? &span : NULL));
    *dropped = before - sum_of(aggregate);
    covers->from = MIN(MAX(start, span.from), covers->until);
    covers->until = MAX(covers->from, MIN(covers->until, span.until));
    return NULL;
}
