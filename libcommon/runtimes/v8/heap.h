/*
 * The objects in a running V8's heap. They are read after the event, while the collector may be moving them,
 * so each is checked for its type. What cannot be read is 0, which is no object.
 */
#pragma once

#include "base/reader.h"
#include "runtimes/v8/build.h"

#define V8_WORD sizeof(uint64_t)
#define V8_NO_TYPE UINT32_MAX
#define V8_READ_BUDGET 50000 /* about a twentieth of a second */

struct v8_heap {
    uint32_t pid;
    struct v8_build *build;
    uint32_t *reads_left; /* for this event */
};

static inline uint32_t v8_constant(const struct v8_heap *heap, enum v8_constant which)
{
    return heap->build->constants[which];
}

/* A word that is no pointer is a small integer, in its upper half. */
static inline int32_t v8_integer(uint64_t word)
{
    return (int32_t)(word >> 32);
}

/* Returns how many bytes were read. */
size_t v8_read(const struct v8_heap *heap, uint64_t address, void *buffer, size_t size);

/* `object` is a tagged pointer, strong or weak. */
struct bytes v8_copy(const struct v8_heap *heap, uint64_t object, uint64_t offset, void *buffer, size_t size);
uint64_t v8_field(const struct v8_heap *heap, uint64_t object, uint64_t offset);

uint32_t v8_type_in_map(const struct v8_heap *heap, uint64_t map);
uint32_t v8_type(const struct v8_heap *heap, uint64_t object);

static inline bool v8_is(const struct v8_heap *heap, uint64_t object, enum v8_constant type)
{
    return v8_type(heap, object) == v8_constant(heap, type);
}

/* Returns a word of a FixedArray or its like; 0 beyond its length. */
uint64_t v8_element(const struct v8_heap *heap, uint64_t array, int64_t index);

/* Copies the elements of an array, which have `width` bytes each, into `arena`. None if it is over a limit.
 */
struct bytes v8_elements(const struct v8_heap *heap, uint64_t array, size_t width, struct arena *arena);

/* Returns -1 for what is no string. */
int64_t v8_string_length(const struct v8_heap *heap, uint64_t string);

/* Copies `count` characters of UTF-16, from number `first` on, whichever form the string has. */
bool v8_string_read(const struct v8_heap *heap, uint64_t string, uint32_t first, uint32_t count,
                    uint16_t *characters);
