#include "base/vector.h"

bool vector_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
    const size_t grown = MAX(wanted, MAX(*capacity * 2, 4));
    void *items;

    memcpy((void *)&items, items_pointer, sizeof(items));
    items = reallocarray(items, grown, item_size);
    if (!items)
        return false;
    memcpy(items_pointer, (void *)&items, sizeof(items));
    *capacity = grown;
    return true;
}

static uint64_t key_at(const void *base, size_t offset)
{
    return *(const uint64_t *)((const char *)base + offset);
}

static int compare_keys(const void *a, const void *b, void *key_offset)
{
    return COMPARE(key_at(a, (size_t)key_offset), key_at(b, (size_t)key_offset));
}

/* One pass of a radix sort, by the byte of the key at `shift`. */
static void distribute(const char *from, char *to, size_t count, size_t item_size, size_t key_offset,
                       uint32_t shift)
{
    size_t next[256 + 1] = {0};

    for (size_t i = 0; i < count; i++)
        next[(key_at(from, i * item_size + key_offset) >> shift & 255) + 1]++;
    for (size_t byte = 1; byte < 256; byte++)
        next[byte] += next[byte - 1];
    for (size_t i = 0; i < count; i++)
        memcpy(to + next[key_at(from, i * item_size + key_offset) >> shift & 255]++ * item_size,
               from + i * item_size, item_size);
}

/* A symbol table is sorted before its first name is known, and this takes a fraction of qsort()'s time. */
void vector_sort_by(void *items, size_t count, size_t item_size, size_t key_offset)
{
    char *spare = count > 1024 ? malloc(count * item_size) : NULL, *from = items;
    uint64_t varying = 0;

    if (!spare) {
        if (count > 1)
            qsort_r(items, count, item_size, compare_keys, (void *)key_offset);
        return;
    }
    for (size_t i = 0; i < count; i++)
        varying |= key_at(items, i * item_size + key_offset) ^ key_at(items, key_offset);
    for (uint32_t shift = 0; shift < 64; shift += 8)
        if (varying >> shift & 255) {
            char *to = from == spare ? items : spare;

            distribute(from, to, count, item_size, key_offset, shift);
            from = to;
        }
    if (from == spare)
        memcpy(items, spare, count * item_size);
    free(spare);
}

size_t vector_upper_bound(const void *items, size_t count, size_t item_size, size_t key_offset, uint64_t key)
{
    size_t low = 0;

    /* With no branch to mispredict, the wait is for memory, so both keys that may come next are fetched. */
    for (size_t half; (half = count / 2); count -= half) {
        __builtin_prefetch((const char *)items + (low + half / 2) * item_size + key_offset);
        __builtin_prefetch((const char *)items + (low + half + half / 2) * item_size + key_offset);
        low += key_at(items, (low + half) * item_size + key_offset) <= key ? half : 0;
    }
    return low + (count && key_at(items, low * item_size + key_offset) <= key);
}

void vector_free_items(void *vector)
{
    void *items;

    memcpy((void *)&items, vector, sizeof(items));
    free(items);
}
