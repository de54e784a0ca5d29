#include "base/reader.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied without swapping");

struct reader reader_at(struct bytes bytes, uint64_t position)
{
    return (struct reader){.bytes = bytes, .position = position, .failed = position > bytes.size};
}

size_t reader_left(const struct reader *reader)
{
    return reader->failed ? 0 : reader->bytes.size - reader->position;
}

struct bytes reader_take(struct reader *reader, uint64_t size)
{
    reader->failed |= size > reader_left(reader);
    if (reader->failed || !size)
        return (struct bytes){0};
    reader->position += size;
    return (struct bytes){.data = reader->bytes.data + reader->position - size, .size = size};
}

void reader_align(struct reader *reader, size_t alignment)
{
    reader->position += MIN(align_up(reader->position, alignment) - reader->position, reader_left(reader));
}

void reader_copy(struct reader *reader, void *destination, size_t size)
{
    const struct bytes source = reader_take(reader, size);

    if (source.data)
        memcpy(destination, source.data, size);
    else
        memset(destination, 0, size);
}

uint64_t reader_unsigned(struct reader *reader, size_t size)
{
    uint64_t value = 0;

    reader->failed |= size == 0 || size > sizeof(value);
    if (reader_left(reader) < sizeof(value)) {
        if (!reader->failed)
            reader_copy(reader, &value, size);
        return value;
    }
    /* One load, where a copy of `size` bytes would be a call. */
    memcpy(&value, reader->bytes.data + reader->position, sizeof(value));
    reader->position += size;
    return value & UINT64_MAX >> (64 - 8 * size);
}

static int64_t sign_extend(uint64_t value, size_t bits)
{
    return bits >= 64 ? (int64_t)value : (int64_t)(value << (64 - bits)) >> (64 - bits);
}

int64_t reader_signed(struct reader *reader, size_t size)
{
    const uint64_t value = reader_unsigned(reader, size);

    return reader->failed ? 0 : sign_extend(value, size * 8);
}

uint64_t reader_uleb128(struct reader *reader)
{
    uint64_t value = 0;

    for (unsigned int shift = 0; shift < 64 && reader_left(reader); shift += 7) {
        const uint8_t byte = reader->bytes.data[reader->position++];

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    reader->failed = true;
    return 0;
}

int64_t reader_sleb128(struct reader *reader)
{
    const size_t start = reader->position;
    const uint64_t value = reader_uleb128(reader);

    return reader->failed ? 0 : sign_extend(value, (reader->position - start) * 7);
}

const char *reader_string(struct reader *reader)
{
    const size_t most = MIN(reader_left(reader), READER_MAX_STRING_SIZE);
    const size_t length = most ? strnlen((const char *)reader->bytes.data + reader->position, most) : 0;

    reader->failed |= length == most;

    const struct bytes string = reader_take(reader, length + 1);
    return string.data ? (const char *)string.data : "";
}
