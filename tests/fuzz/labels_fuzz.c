/* Labels. The input serves as an OpenTelemetry process context, as an event's trailer, and as a user's id. */
#include "bpf/abi/sections.h"
#include "labels/labels.h"
#include "labels/otel_keys.h"
#include "labels/trace_ids.h"
#include "labels/trailer.h"
#include "targets.h"

struct process {
    struct bytes memory;
    struct otel_keys keys;
};

static bool reread(void *context, uint64_t address, char *buffer, size_t size)
{
    struct reader reader = reader_at(((struct process *)context)->memory, address);

    reader_copy(&reader, buffer, size + 1);
    return !reader.failed;
}

static struct bytes otel_key(void *context, uint64_t layout_id __attribute__((unused)), uint8_t index)
{
    const struct otel_keys *keys = &((struct process *)context)->keys;

    return index < keys->names.count ? keys->names.items[index] : (struct bytes){0};
}

bool fuzz_labels(struct bytes input)
{
    static const uint8_t route_key[] =
        "\x12\x2c\x0a\x1dthreadlocal.attribute_key_map\x12\x0b\x2a\x09\x0a\x07\x0a\x05route";
    struct process process = {.memory = input};
    SCOPED(label_set) struct label_set set = {0};
    SCOPED(text) struct text shown = {0};
    AUTO_VECTOR struct label_list list = {0};
    AUTO_FREE char *typed = string_from(input);

    otel_keys_parse(&process.keys, (struct bytes){route_key, sizeof(route_key) - 1});
    otel_keys_parse(&process.keys, input);
    trailer_decode(input, true, &(struct trailer_callbacks){reread, otel_key, &process}, &set);
    otel_keys_deinit(&process.keys);
    REQUIRE(set.own_count <= MAX_LABELS);
    REQUIRE(event_labels_list(&(struct event_labels){.set = &set}, NULL, &list));
    VECTOR_FOR_EACH (label, &list)
        label_append(&shown, label->key, label->value);
    require_printable(text_string(&shown), shown.chars.count);
    id_from_user(TRACE_ID, typed, &(struct trace_id){0});
    id_from_user(SPAN_ID, typed, &(struct trace_id){0});
    return set.own_count;
}
