/*
 * The one way in which foreign bytes are read: a cursor that cannot leave its buffer.
 *
 * Failure sticks. A read past the end yields zero, as does every later read, so a parser reads a whole
 * structure and checks `failed` once. Numbers are little-endian and need not be aligned.
 */
#pragma once

#include <string.h>

#include "base/macros.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline struct bytes bytes_of_string(const char *string)
{
    return (struct bytes){(const uint8_t *)string, strlen(string)};
}

static inline bool bytes_start_with(struct bytes bytes, const char *start)
{
    return bytes.size >= strlen(start) && !memcmp(bytes.data, start, strlen(start));
}

static inline bool bytes_end_with(struct bytes bytes, const char *end)
{
    return bytes.size >= strlen(end) && !memcmp(bytes.data + bytes.size - strlen(end), end, strlen(end));
}

/* `count` is at most the size. */
static inline struct bytes bytes_after(struct bytes bytes, size_t count)
{
    return (struct bytes){bytes.data + count, bytes.size - count};
}

struct reader {
    struct bytes bytes;
    size_t position;
    bool failed;
};

/* Starts at `position`. If that is past the end, the reader has already failed. */
struct reader reader_at(struct bytes bytes, uint64_t position);

/* Returns the number of unread bytes: 0 after a failure. */
size_t reader_left(const struct reader *reader);

/* Returns the next `size` bytes, or none. */
struct bytes reader_take(struct reader *reader, uint64_t size);

/* Skips to the next multiple of `alignment`, or to the end if that comes first. */
void reader_align(struct reader *reader, size_t alignment);

/* Copies the next `size` bytes, or zeros. */
void reader_copy(struct reader *reader, void *destination, size_t size);

/* Reads a number of 1 to 8 bytes. */
uint64_t reader_unsigned(struct reader *reader, size_t size);
int64_t reader_signed(struct reader *reader, size_t size);

uint64_t reader_uleb128(struct reader *reader);
int64_t reader_sleb128(struct reader *reader);

/* A limit, because many names can point into one long string, and each would cost a pass and a copy. */
#define READER_MAX_STRING_SIZE (64 << 10)

/* Returns the NUL-terminated string at the cursor, or "". One that is too long is a failure. */
const char *reader_string(struct reader *reader);

static inline uint8_t reader_u8(struct reader *reader)
{
    return (uint8_t)reader_unsigned(reader, 1);
}

static inline uint16_t reader_u16(struct reader *reader)
{
    return (uint16_t)reader_unsigned(reader, 2);
}

static inline uint32_t reader_u32(struct reader *reader)
{
    return (uint32_t)reader_unsigned(reader, 4);
}

static inline uint64_t reader_u64(struct reader *reader)
{
    return reader_unsigned(reader, 8);
}

/* Returns the NUL-terminated string at `position` of a string table, or "". */
static inline const char *bytes_string_at(struct bytes bytes, uint64_t position)
{
    struct reader reader = reader_at(bytes, position);

    return reader_string(&reader);
}
