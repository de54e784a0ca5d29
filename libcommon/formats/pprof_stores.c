/* Pyroscope's and Parca's own APIs. Both take series: a pprof profile, with labels in Prometheus's manner. */
#include <ctype.h>

#include "base/json_text.h"
#include "base/protobuf.h"
#include "formats/export.h"
#include "formats/pprof_writer.h"
#include "formats/resources.h"
#include "labels/resource_attributes.h"

/* Pyroscope's push.v1, message by message. */
enum {
    REQUEST_SERIES = 1,
    SERIES_LABEL = 1,
    SERIES_SAMPLE = 2,
    LABEL_NAME = 1,
    LABEL_VALUE = 2,
    SAMPLE_PROFILE = 1,
};

struct series {
    struct label_set labels; /* safe to print */
    struct text profile;     /* compressed */
    uint64_t value;
    size_t size; /* no less than its bytes before compression */
};

static void series_deinit(struct series *series)
{
    label_set_deinit(&series->labels);
    text_deinit(&series->profile);
}

struct envelope {
    const char *start;
    void (*append)(struct series *series, struct text *body);
    const char *end;
};

/* A name has only letters, digits and underscores. One that starts with two of those is the store's own. */
static void add_label(struct label_set *set, const char *key, const char *value)
{
    SCOPED(text) struct text name = {0};

    if (!isalpha((unsigned char)*key))
        text_append(&name, "key_");
    for (; *key; key++)
        text_append_bytes(&name, isalnum((unsigned char)*key) ? key : "_", 1);
    resource_attributes_add(set, text_string(&name), value);
    set->pairs.failed |= name.failed;
}

/* What both stores' own agents call such a profile. */
static const char *profile_name(const struct sample_type *type)
{
    if (export_is_snapshot(type))
        return "memory";
    return type->measure && !strcmp(type->measure, "cpu") ? "process_cpu" : type->measure ?: type->events;
}

static struct pprof_types types_for(const struct sample_type *type)
{
    return export_is_snapshot(type) ? (struct pprof_types){.events = "inuse_objects", .period = "space"}
                                    : pprof_types_of(type);
}

/* The stores make series of a sample's labels too, so their names follow the same rules. */
static struct error *add_sample(struct pprof_writer *writer, struct aggregate_row row)
{
    SCOPED(label_set) struct label_set set = {0};
    AUTO_VECTOR struct label_list labels = {0};

    for (const struct label *label = row.labels; label < row.labels + row.label_count; label++)
        if (!label_is_of_resource(label->key) || !strcmp(label->key, "pid"))
            add_label(&set, label->key, label->value);
    TRY_ALLOC(!set.pairs.failed && event_labels_list(&(struct event_labels){.set = &set}, NULL, &labels));
    row.labels = labels.items;
    row.label_count = labels.count;
    return pprof_writer_add(writer, &row,
                            &(struct aggregate_tick){.value = row.weight.value, .events = row.weight.events});
}

/* Makes a series of the row `next`, and of as many of its resource's further rows as fit into `room`. */
static struct error *make_series(const struct report *report, const struct resources *resources, size_t room,
                                 size_t *next, struct series *series)
{
    const struct sample_type *type = &report->accounts->type;
    const uint64_t resource = resources->rows.items[*next].resource;
    const size_t end = MIN(resources->rows.count, *next + EXPORT_MAX_SAMPLES);
    SCOPED(pprof_writer) struct pprof_writer writer = pprof_writer_begin(report, types_for(type));
    SCOPED(text) struct text value = {0};

    resource_attributes_add(&series->labels, "__name__", profile_name(type));
    for (struct label label = {0}; label_set_next(&resources->attributes.items[resource], &label);) {
        text_clear(&value);
        text_append_escaped(&value, label.value);
        add_label(&series->labels, label.key, text_string(&value));
    }
    do {
        TRY(add_sample(&writer, resources->rows.items[*next].row));
        series->value += resources->rows.items[*next].row.weight.value;
        series->size = series->labels.pairs.chars.count + writer.profile.chars.count + writer.dictionary.size;
    } while (++*next < end && resources->rows.items[*next].resource == resource && series->size < room);
    TRY_ALLOC(!value.failed && !series->labels.pairs.failed);
    return pprof_writer_end(&writer, &series->profile);
}

static struct error *encode(const struct report *report, const struct envelope *envelope,
                            struct export_requests *requests)
{
    SCOPED(resources) struct resources resources = {0};

    /* A series for each pid would soon meet a store's limit on their number. */
    TRY(resources_list(report, false, &resources));
    for (size_t next = 0; next < resources.rows.count;) {
        TRY_ALLOC(VECTOR_PUSH(requests, (struct export_request){0}));

        struct export_request *request = &requests->items[requests->count - 1];
        text_append(&request->body, envelope->start);
        for (size_t size = 0; next < resources.rows.count && size < EXPORT_FULL_SIZE; request->profiles++) {
            SCOPED(series) struct series series = {0};

            TRY(make_series(report, &resources, EXPORT_FULL_SIZE - size, &next, &series));
            envelope->append(&series, &request->body);
            request->value += series.value;
            size += series.size;
        }
        text_append(&request->body, envelope->end);
        TRY_ALLOC(!request->body.failed);
    }
    return NULL;
}

static void append_for_pyroscope(struct series *series, struct text *body)
{
    SCOPED(text) struct text message = {0};
    SCOPED(text) struct text inner = {0};

    for (struct label label = {0}; label_set_next(&series->labels, &label);) {
        protobuf_put_bytes(&inner, LABEL_NAME, label.key, strlen(label.key));
        protobuf_put_bytes(&inner, LABEL_VALUE, label.value, strlen(label.value));
        protobuf_put_message(&message, SERIES_LABEL, &inner);
    }
    protobuf_put_message(&inner, SAMPLE_PROFILE, &series->profile);
    protobuf_put_message(&message, SERIES_SAMPLE, &inner);
    protobuf_put_message(body, REQUEST_SERIES, &message);
}

static void append_for_parca(struct series *series, struct text *body)
{
    json_separate(body);
    text_append(body, "{\"labels\":{\"labels\":[");
    for (struct label label = {0}; label_set_next(&series->labels, &label);) {
        json_separate(body);
        text_printf(body, "{\"name\":\"%s\",\"value\":", label.key);
        json_string(body, label.value);
        text_append(body, "}");
    }
    text_append(body, "]},\"samples\":[{\"rawProfile\":\"");
    text_append_base64(body, text_bytes(&series->profile));
    text_append(body, "\"}]}");
}

static struct error *encode_for_pyroscope(const struct report *report, struct export_requests *requests)
{
    return encode(report, &(struct envelope){"", append_for_pyroscope, ""}, requests);
}

/* Addresses are file offsets, which Parca calls normalized. */
static struct error *encode_for_parca(const struct report *report, struct export_requests *requests)
{
    return encode(report, &(struct envelope){"{\"normalized\":true,\"series\":[", append_for_parca, "]}"},
                  requests);
}

/* The Connect protocol, whose call is a plain POST. */
const struct export_protocol pyroscope_protocol = {
    .name = "pyroscope",
    .path = "/push.v1.PusherService/Push",
    .content_type = "application/proto",
    .encode = encode_for_pyroscope,
};

/* The gateway to its gRPC service, which takes only JSON. */
const struct export_protocol parca_protocol = {
    .name = "parca",
    .path = "/api/profiles/writeraw",
    .content_type = "application/json",
    .encode = encode_for_parca,
};
