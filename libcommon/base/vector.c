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

void vector_sort_by(void *items, size_t count, size_t item_size, size_t key_offset)
{
    if (count > 1)
        qsort_r(items, count, item_size, compare_keys, (void *)key_offset);
}

size_t vector_upper_bound(const void *items, size_t count, size_t item_size, size_t key_offset, uint64_t key)
{
    size_t low = 0, high = count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (key_at(items, middle * item_size + key_offset) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void vector_free_items(void *vector)
{
    void *items;

    memcpy((void *)&items, vector, sizeof(items));
    free(items);
}
