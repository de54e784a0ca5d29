#include "dwarf/spans.h"

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct code_span *)a)->start, ((const struct code_span *)b)->start);
}

void spans_seal(struct spans *spans)
{
    uint64_t reach = 0;

    VECTOR_SORT(spans, by_start);
    VECTOR_FOR_EACH (span, spans)
        span->reach = reach = MAX(reach, span->end);
}

const struct code_span *spans_next(const struct spans *spans, uint64_t elf_address,
                                   const struct code_span *previous)
{
    size_t i = previous ? (size_t)(previous - spans->items) : VECTOR_UPPER_BOUND(spans, start, elf_address);

    while (i-- > 0 && spans->items[i].reach > elf_address)
        if (elf_address < spans->items[i].end)
            return &spans->items[i];
    return NULL;
}

const struct code_span *spans_find(const struct spans *spans, uint64_t elf_address, enum span_choice choice)
{
    const struct code_span *best = NULL;

    for (const struct code_span *span = NULL; (span = spans_next(spans, elf_address, span));)
        if (!best || (choice == SPAN_FIRST ? span->owner < best->owner : span->owner > best->owner))
            best = span;
    return best;
}
