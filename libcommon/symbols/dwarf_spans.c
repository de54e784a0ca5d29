#include "symbols/dwarf_spans.h"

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

const struct code_span *spans_find(const struct spans *spans, uint64_t elf_address, enum span_choice choice)
{
    const struct code_span *best = NULL;

    for (size_t i = VECTOR_UPPER_BOUND(spans, start, elf_address); i-- > 0;) {
        const struct code_span *span = &spans->items[i];

        if (span->reach <= elf_address)
            break;
        if (elf_address < span->end &&
            (!best || (choice == SPAN_FIRST ? span->owner < best->owner : span->owner > best->owner)))
            best = span;
    }
    return best;
}
