#include "elf/function_ranges.h"

#include "dwarf/call_frame.h"

static struct error *read_section(struct frame_section section, struct function_ranges *ranges)
{
    struct frame_entry entry;
    uint64_t offset = 0;

    do {
        if (frame_entry_at(&section, offset, &entry))
            TRY_ALLOC(VECTOR_PUSH(ranges, (struct function_range){entry.start, entry.end}));
    } while (frame_entry_skip(&section, &offset));
    return NULL;
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct function_range *)a)->start, ((const struct function_range *)b)->start);
}

struct error *function_ranges_read(const struct object *object, struct function_ranges *ranges)
{
    TRY(read_section(eh_frame_of(object), ranges));
    TRY(read_section(debug_frame_of(object), ranges));
    VECTOR_SORT(ranges, by_start);
    return NULL;
}

const struct function_range *function_ranges_find(const struct function_ranges *ranges, uint64_t elf_address)
{
    const size_t below = VECTOR_UPPER_BOUND(ranges, start, elf_address);

    return below && elf_address < ranges->items[below - 1].end ? &ranges->items[below - 1] : NULL;
}
