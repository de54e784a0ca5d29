#include "runtimes/v8/heap.h"

#include "process/process_memory.h"

enum {
    TAG_MASK = 3,
    ARRAY_LENGTH = 8,
    ARRAY_ELEMENTS = 16,
    MAX_ARRAY_SIZE = 4 << 20,
    MAX_STRING_PARTS = 512, /* for one read */
};

/* The bits of a string's instance type. */
enum {
    REPRESENTATION_MASK = 7,
    SEQUENTIAL = 0,
    CONS = 1,
    EXTERNAL = 2,
    SLICED = 3,
    THIN = 5,
    IS_ONE_BYTE = 8,
    IS_UNCACHED = 16, /* an external one that has no pointer to its characters */
};

size_t v8_read(const struct v8_heap *heap, uint64_t address, void *buffer, size_t size)
{
    if (!*heap->reads_left)
        return 0;
    --*heap->reads_left;
    return process_memory_read(heap->pid, address, buffer, size);
}

struct bytes v8_copy(const struct v8_heap *heap, uint64_t object, uint64_t offset, void *buffer, size_t size)
{
    const uint64_t address = (object & ~(uint64_t)TAG_MASK) + offset;

    return (struct bytes){buffer, object & 1 ? v8_read(heap, address, buffer, size) : 0};
}

static uint64_t read_number(const struct v8_heap *heap, uint64_t object, uint64_t offset, size_t size)
{
    struct reader reader = reader_at(v8_copy(heap, object, offset, &(uint64_t){0}, size), 0);

    return reader_unsigned(&reader, size);
}

uint64_t v8_field(const struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    return read_number(heap, object, offset, V8_WORD);
}

uint32_t v8_type_in_map(const struct v8_heap *heap, uint64_t map)
{
    uint16_t type;

    return v8_copy(heap, map, v8_constant(heap, V8_MAP_INSTANCE_TYPE), &type, sizeof(type)).size ==
                   sizeof(type)
               ? type
               : V8_NO_TYPE;
}

/* An object that has moved leaves its new address, untagged, in place of its map. */
uint32_t v8_type(const struct v8_heap *heap, uint64_t object)
{
    return v8_type_in_map(heap, v8_field(heap, object, 0));
}

uint64_t v8_element(const struct v8_heap *heap, uint64_t array, int64_t index)
{
    return index >= 0 && index < v8_integer(v8_field(heap, array, ARRAY_LENGTH))
               ? v8_field(heap, array, ARRAY_ELEMENTS + (uint64_t)index * V8_WORD)
               : 0;
}

struct bytes v8_elements(const struct v8_heap *heap, uint64_t array, size_t width, struct arena *arena)
{
    const size_t size = (uint32_t)v8_integer(v8_field(heap, array, ARRAY_LENGTH)) * width;
    void *buffer = size && size <= MAX_ARRAY_SIZE ? arena_alloc(arena, size) : NULL;

    return buffer ? v8_copy(heap, array, ARRAY_ELEMENTS, buffer, size) : (struct bytes){0};
}

int64_t v8_string_length(const struct v8_heap *heap, uint64_t string)
{
    return v8_type(heap, string) < v8_constant(heap, V8_FIRST_NONSTRING_TYPE)
               ? (int64_t)read_number(heap, string, v8_constant(heap, V8_STRING_LENGTH), sizeof(uint32_t))
               : -1;
}

static bool read_flat(const struct v8_heap *heap, uint64_t address, bool is_one_byte, uint32_t first,
                      uint32_t count, uint16_t *characters)
{
    const size_t width = is_one_byte ? 1 : 2;

    if (v8_read(heap, address + first * width, characters, count * width) != count * width)
        return false;
    for (size_t i = count; is_one_byte && i-- > 0;)
        characters[i] = ((const uint8_t *)characters)[i];
    return true;
}

/* Descends to the flat string that holds character `first`, and reads up to `count` from there. Returns how
 * many, or 0. */
static uint32_t read_part(const struct v8_heap *heap, uint64_t string, uint32_t first, uint32_t count,
                          uint16_t *characters, uint32_t *budget)
{
    for (int64_t length; *budget && (length = v8_string_length(heap, string)) > first; --*budget) {
        const uint32_t type = v8_type(heap, string);
        uint64_t address = string - 1 + v8_constant(heap, V8_STRING_CHARACTERS);

        count = (uint32_t)MIN(count, length - first);
        switch (type & REPRESENTATION_MASK) {
        case EXTERNAL:
            address = type & IS_UNCACHED
                          ? 0
                          : v8_field(heap, string, v8_constant(heap, V8_EXTERNAL_RESOURCE) + V8_WORD);
            __attribute__((fallthrough));
        case SEQUENTIAL:
            return address && read_flat(heap, address, type & IS_ONE_BYTE, first, count, characters) ? count
                                                                                                     : 0;
        case CONS: {
            const uint64_t left = v8_field(heap, string, v8_constant(heap, V8_CONS_FIRST));

            if ((length = v8_string_length(heap, left)) < 0)
                return 0;
            string = first < length ? left : v8_field(heap, string, v8_constant(heap, V8_CONS_SECOND));
            first -= first < length ? 0 : (uint32_t)length;
            break;
        }
        case SLICED:
            first += (uint32_t)v8_integer(v8_field(heap, string, v8_constant(heap, V8_SLICE_OFFSET)));
            string = v8_field(heap, string, v8_constant(heap, V8_SLICE_PARENT));
            break;
        case THIN:
            string = v8_field(heap, string, v8_constant(heap, V8_THIN_ACTUAL));
            break;
        default:
            return 0;
        }
    }
    return 0;
}

bool v8_string_read(const struct v8_heap *heap, uint64_t string, uint32_t first, uint32_t count,
                    uint16_t *characters)
{
    uint32_t budget = MAX_STRING_PARTS;

    for (uint32_t done = 0, more; done < count; done += more)
        if (!(more = read_part(heap, string, first + done, count - done, characters + done, &budget)))
            return false;
    return true;
}
