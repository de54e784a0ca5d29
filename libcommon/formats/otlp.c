/* OpenTelemetry's ExportProfilesServiceRequest, as of opentelemetry-proto 1.10. */
#include "base/protobuf.h"
#include "formats/dictionary.h"
#include "formats/export.h"
#include "formats/resources.h"
#include "labels/trace_ids.h"
#include "sample/accounts_text.h"

/* Field numbers, message by message. */
enum {
    REQUEST_RESOURCE_PROFILES = 1,
    REQUEST_DICTIONARY = 2,

    RESOURCE_PROFILES_RESOURCE = 1,
    RESOURCE_PROFILES_SCOPE_PROFILES = 2,
    RESOURCE_ATTRIBUTE = 1,

    SCOPE_PROFILES_SCOPE = 1,
    SCOPE_PROFILES_PROFILE = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,

    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_TIME = 3,
    PROFILE_DURATION = 4,
    PROFILE_PERIOD_TYPE = 5,
    PROFILE_PERIOD = 6,
    PROFILE_ATTRIBUTES = 11,

    SAMPLE_STACK = 1,
    SAMPLE_ATTRIBUTES = 2,
    SAMPLE_LINK = 3,
    SAMPLE_VALUES = 4,

    DICTIONARY_MAPPING = 1,
    DICTIONARY_LOCATION = 2,
    DICTIONARY_FUNCTION = 3,
    DICTIONARY_LINK = 4,
    DICTIONARY_STRING = 5,
    DICTIONARY_ATTRIBUTE = 6,
    DICTIONARY_STACK = 7,

    MAPPING_LIMIT = 2,
    MAPPING_FILE = 4,
    MAPPING_ATTRIBUTES = 5,

    LOCATION_MAPPING = 1,
    LOCATION_ADDRESS = 2,
    LOCATION_LINE = 3,
    LOCATION_ATTRIBUTES = 4,

    FUNCTION_NAME = 1,
    FUNCTION_FILE = 3,

    LINK_TRACE_ID = 1,
    LINK_SPAN_ID = 2,

    STACK_LOCATIONS = 1,

    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_INTEGER = 3,
};

enum {
    TRACE_ID_SIZE = 16,
    SPAN_ID_SIZE = 8,
    PPROF_LABEL_SIZE = 12, /* what a label may take once Pyroscope has made pprof of it */
};

/* One request. Running out of memory sticks in `dictionary.failed`. */
struct encoder {
    const struct report *report;
    struct dictionary dictionary;
    struct interner links; /* these three hold encoded messages, without the entry 0 */
    struct interner attributes;
    struct interner stacks;
    size_t size; /* beside the dictionary's, with each sample's stack counted anew, as pprof has it */
    bool owes_accounts;
    struct export_request request;
};

static void encoder_deinit(struct encoder *encoder)
{
    dictionary_deinit(&encoder->dictionary);
    interner_deinit(&encoder->links);
    interner_deinit(&encoder->attributes);
    interner_deinit(&encoder->stacks);
    text_deinit(&encoder->request.body);
}

/* Returns the index that `message` has in its table, and empties it. */
static uint32_t enter(struct encoder *encoder, struct interner *table, struct text *message)
{
    uint32_t index = 0;

    encoder->dictionary.failed |=
        message->failed || !interner_add(table, text_string(message), message->chars.count, &index);
    encoder->size += message->chars.count + PPROF_LABEL_SIZE;
    text_clear(message);
    return index + 1;
}

static void put_escaped(struct text *message, uint32_t field, const char *string)
{
    SCOPED(text) struct text escaped = {0};

    text_append_escaped(&escaped, string);
    protobuf_put_message(message, field, &escaped);
}

/* `string` is NULL for an integer. */
static void put_value(struct text *attribute, const char *string, uint64_t integer)
{
    SCOPED(text) struct text value = {0};

    if (string)
        put_escaped(&value, VALUE_STRING, string);
    else
        protobuf_put_choice(&value, VALUE_INTEGER, integer);
    protobuf_put_message(attribute, ATTRIBUTE_VALUE, &value);
}

static void list_attribute(struct encoder *encoder, const char *key, const char *string, uint64_t integer,
                           struct text *list)
{
    SCOPED(text) struct text attribute = {0};

    protobuf_put_number(&attribute, ATTRIBUTE_KEY, dictionary_string(&encoder->dictionary, key));
    put_value(&attribute, string, integer);
    protobuf_put_varint(list, enter(encoder, &encoder->attributes, &attribute));
}

static void put_list(struct text *message, uint32_t field, struct text *list)
{
    if (list->chars.count || list->failed)
        protobuf_put_message(message, field, list);
}

/* False if the row has no such id, or something else under its key. */
static bool find_id(const struct aggregate_row *row, enum id_kind kind, uint8_t *bytes, size_t size)
{
    const char *hex = aggregate_row_label(row, id_key(kind)) ?: "";

    if (strlen(hex) != 2 * size || hex[strspn(hex, "0123456789abcdef")])
        return false;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((const char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return true;
}

/* Returns 0 unless it has both ids. */
static uint32_t link_for(struct encoder *encoder, const struct aggregate_row *row)
{
    SCOPED(text) struct text link = {0};
    uint8_t trace[TRACE_ID_SIZE], span[SPAN_ID_SIZE];

    if (!find_id(row, TRACE_ID, trace, sizeof(trace)) || !find_id(row, SPAN_ID, span, sizeof(span)))
        return 0;
    protobuf_put_bytes(&link, LINK_TRACE_ID, trace, sizeof(trace));
    protobuf_put_bytes(&link, LINK_SPAN_ID, span, sizeof(span));
    return enter(encoder, &encoder->links, &link);
}

/* A key may come only once, so an application's own label keeps it. */
static const char *conventional_key(const struct aggregate_row *row, const char *key)
{
    static const struct label names[] = {
        {"thread_name", "thread.name"}, {"tid", "thread.id"}, {"cpu", "cpu.logical_number"}};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (!strcmp(key, names[i].key) && !aggregate_row_label(row, names[i].value))
            return names[i].value;
    return key;
}

static struct error *put_sample(struct encoder *encoder, const struct aggregate_row *row,
                                struct text *profile)
{
    SCOPED(text) struct text sample = {0};
    SCOPED(text) struct text stack = {0};
    SCOPED(text) struct text list = {0};
    const uint32_t link = link_for(encoder, row);

    TRY(dictionary_list_stack(&encoder->dictionary, &row->stack, &list));
    protobuf_put_message(&stack, STACK_LOCATIONS, &list);
    protobuf_put_number(&sample, SAMPLE_STACK, enter(encoder, &encoder->stacks, &stack));
    for (const struct label *label = row->labels; label < row->labels + row->label_count; label++)
        if (label->value && !label_is_of_resource(label->key) && !(link && id_kind_of(label->key)))
            list_attribute(encoder, conventional_key(row, label->key),
                           label_is_numeric(label->key) ? NULL : label->value,
                           strtoull(label->value, NULL, 10), &list);
    put_list(&sample, SAMPLE_ATTRIBUTES, &list);
    protobuf_put_number(&sample, SAMPLE_LINK, link);
    protobuf_put_varint(&list, row->weight.value);
    protobuf_put_message(&sample, SAMPLE_VALUES, &list);
    encoder->size += sample.chars.count + (link ? 4 * (TRACE_ID_SIZE + SPAN_ID_SIZE) : 0);
    encoder->request.value += row->weight.value;
    protobuf_put_message(profile, PROFILE_SAMPLE, &sample);
    return NULL;
}

/* Pyroscope knows samples of CPU time, and off_cpu with no period. The rest it files under the period's type.
 */
static void put_types(struct encoder *encoder, struct text *profile)
{
    const struct sample_type *type = &encoder->report->accounts->type;
    const bool is_weighted = sample_type_is_weighted(type);

    dictionary_put_type(&encoder->dictionary, PROFILE_SAMPLE_TYPE, is_weighted ? type->measure : type->events,
                        is_weighted ? type->unit : "count", profile);
    if (is_weighted && !strcmp(type->measure, "off_cpu"))
        return;
    dictionary_put_type(&encoder->dictionary, PROFILE_PERIOD_TYPE,
                        export_is_snapshot(type) ? "memory" : type->measure ?: type->events,
                        type->measure ? type->unit : "count", profile);
    protobuf_put_number(profile, PROFILE_PERIOD, type->period ?: 1);
}

/* Losses belong to no process. Only a report's first profile has them, so that they can be summed. */
static void put_accounts(struct encoder *encoder, struct text *profile)
{
    const struct accounts *accounts = encoder->report->accounts;
    SCOPED(text) struct text text = {0};
    SCOPED(text) struct text list = {0};

    accounts_describe(accounts, &text);
    list_attribute(encoder, "wholestack.summary", text_string(&text), 0, &list);
    list_attribute(encoder, "wholestack.lost", NULL, accounts_lost(accounts), &list);
    protobuf_put_message(profile, PROFILE_ATTRIBUTES, &list);
    encoder->owes_accounts = false;
}

static void put_resource(const struct label_set *attributes, struct text *message)
{
    SCOPED(text) struct text resource = {0};
    SCOPED(text) struct text attribute = {0};

    for (struct label label = {0}; label_set_next(attributes, &label);) {
        put_escaped(&attribute, ATTRIBUTE_KEY, label.key);
        put_value(&attribute, strcmp(label.key, PID_KEY) != 0 ? label.value : NULL,
                  strtoull(label.value, NULL, 10));
        protobuf_put_message(&resource, RESOURCE_ATTRIBUTE, &attribute);
    }
    protobuf_put_message(message, RESOURCE_PROFILES_RESOURCE, &resource);
}

static bool is_full(const struct encoder *encoder, size_t limit)
{
    return encoder->size + encoder->dictionary.size >= limit;
}

/* Adds a profile of the row `next`, and of as many of its resource's further rows as fit. */
static struct error *put_profile(struct encoder *encoder, const struct resources *resources, size_t limit,
                                 size_t *next)
{
    const uint64_t resource = resources->rows.items[*next].resource;
    const size_t end = MIN(resources->rows.count, *next + EXPORT_MAX_SAMPLES);
    SCOPED(text) struct text profile = {0};
    SCOPED(text) struct text scope = {0};
    SCOPED(text) struct text scoped = {0};
    SCOPED(text) struct text message = {0};

    put_resource(&resources->attributes.items[resource], &message);
    put_escaped(&scope, SCOPE_NAME, "wholestack");
    put_escaped(&scope, SCOPE_VERSION, WHOLESTACK_VERSION);
    protobuf_put_message(&scoped, SCOPE_PROFILES_SCOPE, &scope);
    put_types(encoder, &profile);
    protobuf_put_fixed64(&profile, PROFILE_TIME, encoder->report->start);
    protobuf_put_number(&profile, PROFILE_DURATION, encoder->report->end - encoder->report->start);
    if (encoder->owes_accounts)
        put_accounts(encoder, &profile);
    encoder->size += message.chars.count + scoped.chars.count + profile.chars.count;
    do
        TRY(put_sample(encoder, &resources->rows.items[*next].row, &profile));
    while (++*next < end && resources->rows.items[*next].resource == resource && !is_full(encoder, limit));
    protobuf_put_message(&scoped, SCOPE_PROFILES_PROFILE, &profile);
    protobuf_put_message(&message, RESOURCE_PROFILES_SCOPE_PROFILES, &scoped);
    protobuf_put_message(&encoder->request.body, REQUEST_RESOURCE_PROFILES, &message);
    encoder->request.profiles++;
    return NULL;
}

static void list_build_ids(struct encoder *encoder, const struct identity *identity, struct text *list)
{
    const struct build_id hash = build_id_from_bytes((struct bytes){identity->hash, sizeof(identity->hash)});

    if (identity->gnu.size)
        list_attribute(encoder, "process.executable.build_id.gnu", build_id_format(&identity->gnu).hex, 0,
                       list);
    if (identity->go[0])
        list_attribute(encoder, "process.executable.build_id.go", identity->go, 0, list);
    if (identity->has_hash)
        list_attribute(encoder, "process.executable.build_id.htlhash", build_id_format(&hash).hex, 0, list);
}

static void put_code(struct encoder *encoder, struct text *tables)
{
    SCOPED(text) struct text message = {0};
    SCOPED(text) struct text list = {0};

    VECTOR_FOR_EACH (mapping, &encoder->dictionary.mappings) {
        protobuf_put_number(&message, MAPPING_LIMIT, MAPPING_SIZE);
        protobuf_put_number(&message, MAPPING_FILE, mapping->file);
        list_build_ids(encoder, &mapping->identity, &list);
        put_list(&message, MAPPING_ATTRIBUTES, &list);
        protobuf_put_message(tables, DICTIONARY_MAPPING, &message);
    }
    VECTOR_FOR_EACH (entry, &encoder->dictionary.locations.entries) {
        const struct dictionary_location *location = entry->bytes;

        protobuf_put_number(&message, LOCATION_MAPPING, location->mapping);
        protobuf_put_number(&message, LOCATION_ADDRESS, location->address);
        dictionary_put_lines(location, LOCATION_LINE, &message);
        if (location->frame_type)
            list_attribute(encoder, "profile.frame.type", location->frame_type, 0, &list);
        put_list(&message, LOCATION_ATTRIBUTES, &list);
        protobuf_put_message(tables, DICTIONARY_LOCATION, &message);
    }
    VECTOR_FOR_EACH (entry, &encoder->dictionary.functions.entries) {
        const struct dictionary_function *function = entry->bytes;

        protobuf_put_number(&message, FUNCTION_NAME, function->name);
        protobuf_put_number(&message, FUNCTION_FILE, function->file);
        protobuf_put_message(tables, DICTIONARY_FUNCTION, &message);
    }
}

static void put_table(const struct interner *table, uint32_t field, struct text *tables)
{
    VECTOR_FOR_EACH (entry, &table->entries)
        protobuf_put_bytes(tables, field, entry->bytes, entry->size);
}

static void put_dictionary(struct encoder *encoder)
{
    static const uint8_t no_id[TRACE_ID_SIZE];
    SCOPED(text) struct text tables = {0};
    SCOPED(text) struct text zero = {0};

    /* Each table starts with its zero value. */
    dictionary_string(&encoder->dictionary, "");
    for (uint32_t field = DICTIONARY_MAPPING; field <= DICTIONARY_STACK; field++) {
        if (field == DICTIONARY_LINK) {
            protobuf_put_bytes(&zero, LINK_TRACE_ID, no_id, TRACE_ID_SIZE);
            protobuf_put_bytes(&zero, LINK_SPAN_ID, no_id, SPAN_ID_SIZE);
        }
        if (field != DICTIONARY_STRING)
            protobuf_put_message(&tables, field, &zero);
    }
    put_code(encoder, &tables);
    put_table(&encoder->links, DICTIONARY_LINK, &tables);
    put_table(&encoder->dictionary.strings, DICTIONARY_STRING, &tables);
    put_table(&encoder->attributes, DICTIONARY_ATTRIBUTE, &tables);
    put_table(&encoder->stacks, DICTIONARY_STACK, &tables);
    protobuf_put_message(&encoder->request.body, REQUEST_DICTIONARY, &tables);
}

/* Appends a request of the rows from `next` on, until it has about `limit` bytes. */
static struct error *add_request(const struct report *report, const struct resources *resources, size_t limit,
                                 size_t *next, struct export_requests *requests)
{
    SCOPED(encoder)
    struct encoder encoder = {
        .report = report, .dictionary.symbolizer = report->symbolizer, .owes_accounts = !*next};

    while (*next < resources->rows.count && !is_full(&encoder, limit))
        TRY(put_profile(&encoder, resources, limit, next));
    put_dictionary(&encoder);
    TRY_ALLOC(!encoder.dictionary.failed && !encoder.request.body.failed &&
              VECTOR_PUSH(requests, encoder.request));
    encoder.request.body = (struct text){0};
    return NULL;
}

static struct error *encode(const struct report *report, struct export_requests *requests)
{
    SCOPED(resources) struct resources resources = {0};

    TRY(resources_list(report, true, &resources));
    for (size_t next = 0; next < resources.rows.count;)
        TRY(add_request(report, &resources, EXPORT_FULL_SIZE, &next, requests));
    return NULL;
}

static struct error *write_otlp(const struct report *report, FILE *stream)
{
    SCOPED(resources) struct resources resources = {0};
    SCOPED(export_requests) struct export_requests requests = {0};

    TRY(resources_list(report, true, &resources));
    TRY(add_request(report, &resources, SIZE_MAX, &(size_t){0}, &requests));
    VECTOR_FOR_EACH (request, &requests)
        fwrite(request->body.chars.items, 1, request->body.chars.count, stream);
    return NULL;
}

const struct export_protocol otlp_protocol = {
    .name = "otlp",
    .path = "/v1development/profiles",
    .content_type = "application/x-protobuf",
    .takes_gzip = true,
    .encode = encode,
};

const struct format otlp_format = {
    .name = "otlp",
    .extensions = {".otlp"},
    .has_all_labels = true,
    .ending_yields = true,
    .is_whole_file = true,
    .is_binary = true,
    .write = write_otlp,
};
