#include "labels/otel_keys.h"

#include "base/file.h"
#include "base/protobuf.h"
#include "bpf/abi/sections.h"
#include "process/process_memory.h"

enum {
    MAX_KEYS = 256, /* an index is a byte */
    MAX_PAYLOAD = 1 << 20,
    TRIES = 3,
};

/* Protobuf field numbers, message by message. */
enum {
    CONTEXT_RESOURCE = 1,
    CONTEXT_ATTRIBUTE = 2,
    RESOURCE_ATTRIBUTE = 1,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_ARRAY = 5,
    ARRAY_ITEM = 1,
};

struct context_header {
    char signature[8];
    uint32_t version;
    uint32_t payload_size;
    uint64_t published_at; /* 0 during an update */
    uint64_t payload;
};

void otel_keys_deinit(struct otel_keys *keys)
{
    free(keys->names.items);
    arena_deinit(&keys->arena);
}

static void add_names(struct otel_keys *keys, struct bytes array)
{
    struct reader reader = reader_at(array, 0);
    size_t index = 0;

    for (struct protobuf_field item; index < MAX_KEYS && protobuf_next(&reader, &item);) {
        if (item.number != ARRAY_ITEM || index++ < keys->names.count)
            continue;

        struct bytes name = protobuf_find(item.bytes, VALUE_STRING);
        name.size = MIN(name.size, MAX_KEY_SIZE + 1); /* enough to tell that it is too long */
        name.data = arena_copy(&keys->arena, name.size ? name.data : (const uint8_t *)"", name.size);
        if (!name.data || !VECTOR_PUSH(&keys->names, name))
            return;
    }
}

void otel_keys_parse(struct otel_keys *keys, struct bytes payload)
{
    static const char wanted[] = "threadlocal.attribute_key_map";
    struct reader reader = reader_at(payload, 0);

    for (struct protobuf_field attribute; protobuf_next(&reader, &attribute);) {
        const struct bytes key = protobuf_find(attribute.bytes, ATTRIBUTE_KEY);

        if (attribute.number == CONTEXT_ATTRIBUTE && key.size == strlen(wanted) &&
            !memcmp(key.data, wanted, key.size))
            add_names(keys, protobuf_find(protobuf_find(attribute.bytes, ATTRIBUTE_VALUE), VALUE_ARRAY));
    }
}

struct bytes otel_context_resource(struct bytes payload, const char *key)
{
    struct reader reader = reader_at(protobuf_find(payload, CONTEXT_RESOURCE), 0);

    for (struct protobuf_field attribute; protobuf_next(&reader, &attribute);) {
        const struct bytes own = protobuf_find(attribute.bytes, ATTRIBUTE_KEY);

        if (attribute.number == RESOURCE_ATTRIBUTE && own.size == strlen(key) &&
            !memcmp(own.data, key, own.size))
            return protobuf_find(protobuf_find(attribute.bytes, ATTRIBUTE_VALUE), VALUE_STRING);
    }
    return (struct bytes){0};
}

static bool read_memory(uint32_t tid, uint64_t address, void *buffer, size_t size)
{
    return process_memory_read(tid, address, buffer, size) == size;
}

static bool try_context(struct text *result, uint32_t tid, uint64_t address)
{
    struct context_header header, after;

    if (!read_memory(tid, address, &header, sizeof(header)) ||
        memcmp(header.signature, "OTEL_CTX", sizeof(header.signature)) != 0 || header.version != 2 ||
        !header.published_at || !header.payload_size || header.payload_size > MAX_PAYLOAD)
        return false;

    AUTO_FREE uint8_t *payload = malloc(header.payload_size);
    if (!payload || !read_memory(tid, header.payload, payload, header.payload_size) ||
        !read_memory(tid, address, &after, sizeof(after)) || memcmp(&header, &after, sizeof(header)) != 0)
        return false;
    text_clear(result);
    text_append_bytes(result, payload, header.payload_size);
    return !result->failed;
}

bool otel_context_read(int proc, uint32_t tid, struct text *payload)
{
    char path[32];

    snprintf(path, sizeof(path), "%u/maps", tid);
    AUTO(stream) FILE *maps = file_open_stream(proc, path);
    AUTO_FREE char *line = NULL;

    for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
        if (!strstr(line, " /memfd:OTEL_CTX") && !strstr(line, " [anon_shmem:OTEL_CTX]") &&
            !strstr(line, " [anon:OTEL_CTX]"))
            continue;
        for (int tries = 0; tries < TRIES; tries++)
            if (try_context(payload, tid, strtoull(line, NULL, 16)))
                return true;
    }
    return false;
}

void otel_keys_read(struct otel_keys *keys, int proc, uint32_t tid)
{
    SCOPED(text) struct text payload = {0};

    if (otel_context_read(proc, tid, &payload))
        otel_keys_parse(keys, text_bytes(&payload));
}
