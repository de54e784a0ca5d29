/* A typed array that grows. All zeros is an empty one. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

/* For a vector that functions pass around: declares `struct name`. */
#define NAMED_VECTOR(name, type) \
    struct name {                \
        __typeof__(type) *items; \
        size_t count;            \
        size_t capacity;         \
    }

#define VECTOR(type) NAMED_VECTOR(, type)

/* For a local vector: frees its storage at the end of the scope. */
#define AUTO_VECTOR __attribute__((cleanup(vector_free_items)))

/* Makes room for `wanted` items in all. False if memory ran out. */
#define VECTOR_RESERVE(vector, wanted) \
    ((wanted) <= (vector)->capacity || \
     vector_grow(&(vector)->items, &(vector)->capacity, (wanted), sizeof(*(vector)->items)))

/* Appends an item. False if memory ran out. */
#define VECTOR_PUSH(vector, ...)                                        \
    ({                                                                  \
        const bool room_ = VECTOR_RESERVE(vector, (vector)->count + 1); \
        if (room_)                                                      \
            (vector)->items[(vector)->count++] = (__VA_ARGS__);         \
        room_;                                                          \
    })

/* Declares `item` as a pointer to each item in turn. */
#define VECTOR_FOR_EACH(item, vector)                          \
    for (__typeof__(*(vector)->items) *item = (vector)->items; \
         item && item < (vector)->items + (vector)->count; item++)

#define VECTOR_REMOVE_FIRST(vector, how_many)                      \
    do {                                                           \
        (vector)->count -= (how_many);                             \
        if ((vector)->count)                                       \
            memmove((vector)->items, (vector)->items + (how_many), \
                    (vector)->count * sizeof(*(vector)->items));   \
    } while (0)

#define VECTOR_SORT(vector, compare)                                                    \
    do {                                                                                \
        if ((vector)->count > 1)                                                        \
            qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare); \
    } while (0)

/* Sorts by the uint64_t `member`, smallest first. */
#define VECTOR_SORT_BY(vector, member)                                         \
    vector_sort_by((vector)->items, (vector)->count, sizeof(*(vector)->items), \
                   offsetof(__typeof__(*(vector)->items), member))

/* In a vector sorted by the uint64_t `member`, counts the items whose member is at most `key`. */
#define VECTOR_UPPER_BOUND(vector, member, key)                                    \
    vector_upper_bound((vector)->items, (vector)->count, sizeof(*(vector)->items), \
                       offsetof(__typeof__(*(vector)->items), member), key)

/* The untyped halves of the macros above. */
MUST_USE bool vector_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);
void vector_sort_by(void *items, size_t count, size_t item_size, size_t key_offset);
size_t vector_upper_bound(const void *items, size_t count, size_t item_size, size_t key_offset, uint64_t key);
void vector_free_items(void *vector);
