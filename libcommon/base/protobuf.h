/* The wire format of protocol buffers, as far as pprof and OpenTelemetry need it. */
#pragma once

#include "base/reader.h"
#include "base/text.h"

struct protobuf_field {
    uint64_t number;
    uint64_t value;     /* of a numeric one */
    struct bytes bytes; /* of a string, a message or a packed list; else `data` is NULL */
};

/* Reads the next field of a message. False at its end; or at damage, and then the reader has failed. */
bool protobuf_next(struct reader *message, struct protobuf_field *field);

/* Returns the contents of the first field with this number, or none. */
struct bytes protobuf_find(struct bytes message, uint64_t number);

/* These append an item of a packed list, a varint field (left out if 0), and a length-delimited field. */
void protobuf_put_varint(struct text *message, uint64_t value);
void protobuf_put_number(struct text *message, uint32_t number, uint64_t value);
void protobuf_put_bytes(struct text *message, uint32_t number, const void *bytes, size_t size);

/* A varint field of a oneof, which is there even if it is 0; and a fixed64 field. */
void protobuf_put_choice(struct text *message, uint32_t number, uint64_t value);
void protobuf_put_fixed64(struct text *message, uint32_t number, uint64_t value);

/* Appends `inner` as a field, and empties it for the next. */
void protobuf_put_message(struct text *message, uint32_t number, struct text *inner);
