#include "base/protobuf.h"

#include <endian.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_LENGTH = 2,
    WIRE_32_BITS = 5,
};

bool protobuf_next(struct reader *message, struct protobuf_field *field)
{
    if (!reader_left(message))
        return false;

    const uint64_t tag = reader_uleb128(message);
    *field = (struct protobuf_field){.number = tag >> 3};
    switch (tag & 7) {
    case WIRE_VARINT:
        field->value = reader_uleb128(message);
        break;
    case WIRE_64_BITS:
        field->value = reader_u64(message);
        break;
    case WIRE_LENGTH:
        field->bytes = reader_take(message, reader_uleb128(message));
        break;
    case WIRE_32_BITS:
        field->value = reader_u32(message);
        break;
    default:
        message->failed = true;
    }
    return !message->failed;
}

struct bytes protobuf_find(struct bytes message, uint64_t number)
{
    struct reader reader = reader_at(message, 0);

    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (field.number == number)
            return field.bytes;
    return (struct bytes){0};
}

void protobuf_put_varint(struct text *message, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    text_append_bytes(message, bytes, size);
}

void protobuf_put_choice(struct text *message, uint32_t number, uint64_t value)
{
    protobuf_put_varint(message, number << 3 | WIRE_VARINT);
    protobuf_put_varint(message, value);
}

void protobuf_put_number(struct text *message, uint32_t number, uint64_t value)
{
    if (value)
        protobuf_put_choice(message, number, value);
}

void protobuf_put_fixed64(struct text *message, uint32_t number, uint64_t value)
{
    protobuf_put_varint(message, number << 3 | WIRE_64_BITS);
    text_append_bytes(message, &(uint64_t){htole64(value)}, sizeof(value));
}

void protobuf_put_bytes(struct text *message, uint32_t number, const void *bytes, size_t size)
{
    protobuf_put_varint(message, number << 3 | WIRE_LENGTH);
    protobuf_put_varint(message, size);
    text_append_bytes(message, bytes, size);
}

void protobuf_put_message(struct text *message, uint32_t number, struct text *inner)
{
    protobuf_put_bytes(message, number, text_string(inner), inner->chars.count);
    message->failed |= inner->failed;
    text_clear(inner);
}
