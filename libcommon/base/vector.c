#include "base/vector.h"

#include <string.h>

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

size_t vector_upper_bound(const void *items, size_t count, size_t item_size, size_t key_offset, uint64_t key)
{
    size_t low = 0, high = count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        uint64_t candidate;

        memcpy(&candidate, (const char *)items + middle * item_size + key_offset, sizeof(candidate));
        if (candidate <= key)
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
