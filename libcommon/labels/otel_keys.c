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
    CONTEXT_ATTRIBUTE = 2,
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

static bool read_memory(uint32_t tid, uint64_t address, void *buffer, size_t size)
{
    return process_memory_read(tid, address, buffer, size) == size;
}

static bool try_context(struct otel_keys *keys, uint32_t tid, uint64_t address)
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
    otel_keys_parse(keys, (struct bytes){payload, header.payload_size});
    return true;
}

void otel_keys_read(struct otel_keys *keys, int proc, uint32_t tid)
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
            if (try_context(keys, tid, strtoull(line, NULL, 16)))
                return;
    }
}
