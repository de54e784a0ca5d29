#include "unwind/cfi.h"

#include "unwind/cfi_program.h"

/*
 * A lookup runs its function's instructions from the start, so a file could make each cost a megabyte. These
 * bound the bytes that are run for one section. Few real functions have a tenth of the second.
 */
enum {
    FIRST_ALLOWANCE = 32 << 20,
    ALLOWANCE_PER_LOOKUP = 16 << 10,
};

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct cfi_place *)a)->start, ((const struct cfi_place *)b)->start);
}

/* Where memory runs out, less is covered. */
static void list_places(struct cfi *cfi)
{
    struct fde entry;
    uint64_t offset = 0;

    do {
        if (fde_at(&cfi->section, offset, &entry) &&
            !VECTOR_PUSH(&cfi->places, (struct cfi_place){entry.start, offset}))
            break;
    } while (fde_skip(&cfi->section, &offset));
    VECTOR_SORT(&cfi->places, by_start);
}

struct cfi cfi_from_eh_frame(const struct object *object)
{
    struct cfi cfi = {.section = eh_frame_of(object), .index = eh_frame_hdr_of(object)};

    if (!cfi.index.rows.size)
        list_places(&cfi);
    return cfi;
}

struct cfi cfi_from_debug_frame(const struct object *object)
{
    struct cfi cfi = {.section = debug_frame_of(object)};

    list_places(&cfi);
    return cfi;
}

void cfi_deinit(struct cfi *cfi)
{
    free(cfi->places.items);
}

static bool find_entry(const struct cfi *cfi, uint64_t elf_address, struct fde *entry)
{
    const size_t below = VECTOR_UPPER_BOUND(&cfi->places, start, elf_address);
    uint64_t entry_address;

    if (below)
        return fde_at(&cfi->section, cfi->places.items[below - 1].offset, entry);
    return eh_frame_hdr_find(&cfi->index, elf_address, &entry_address) &&
           fde_at(&cfi->section, entry_address - cfi->section.elf_address, entry);
}

const struct rule *cfi_rule(struct cfi *cfi, uint64_t elf_address, struct arena *arena)
{
    struct fde entry;

    if (!find_entry(cfi, elf_address, &entry) || elf_address < entry.start || elf_address >= entry.end)
        return NULL;

    const int64_t cost =
        (int64_t)(reader_left(&entry.initial_instructions) + reader_left(&entry.instructions));
    cfi->overspent = MAX(cfi->overspent - ALLOWANCE_PER_LOOKUP, 0);
    if (cfi->overspent + cost > FIRST_ALLOWANCE)
        return NULL;
    cfi->overspent += cost;
    return cfi_program_rule(&cfi->section, &entry, elf_address, arena);
}
