/* pprof's protocol buffer, compressed with gzip. */
#include "formats/pprof.h"

#include "base/gzip.h"
#include "base/protobuf.h"
#include "formats/pprof_writer.h"
#include "sample/accounts_text.h"

struct pprof_types pprof_types_of(const struct sample_type *type)
{
    return (struct pprof_types){
        .events = type->events, .period = type->measure ?: type->events, .has_duration = true};
}

struct pprof_writer pprof_writer_begin(const struct report *report, struct pprof_types types)
{
    const struct sample_type *type = &report->accounts->type;
    struct pprof_writer writer = {.report = report, .dictionary.symbolizer = report->symbolizer};
    struct dictionary *dictionary = &writer.dictionary;
    struct text *profile = &writer.profile;
    SCOPED(text) struct text comment = {0};

    dictionary_put_type(dictionary, PROFILE_SAMPLE_TYPE, types.events, "count", profile);
    if (type->measure)
        dictionary_put_type(dictionary, PROFILE_SAMPLE_TYPE, type->measure, type->unit, profile);
    dictionary_put_type(dictionary, PROFILE_PERIOD_TYPE, types.period, type->measure ? type->unit : "count",
                        profile);
    protobuf_put_number(profile, PROFILE_PERIOD, type->period ?: 1);
    protobuf_put_number(profile, PROFILE_TIME, types.has_duration ? report->start : report->end);
    protobuf_put_number(profile, PROFILE_DURATION, types.has_duration ? report->end - report->start : 0);
    text_printf(&comment, "%s: ", report->tool);
    accounts_describe(report->accounts, &comment);
    protobuf_put_number(profile, PROFILE_COMMENT, dictionary_string(dictionary, text_string(&comment)));
    return writer;
}

void pprof_writer_deinit(struct pprof_writer *writer)
{
    dictionary_deinit(&writer->dictionary);
    text_deinit(&writer->profile);
}

static void put_number_label(struct dictionary *dictionary, const char *key, uint64_t number,
                             const char *unit, struct text *sample)
{
    SCOPED(text) struct text message = {0};

    protobuf_put_number(&message, LABEL_KEY, dictionary_string(dictionary, key));
    protobuf_put_number(&message, LABEL_NUMBER, number);
    protobuf_put_number(&message, LABEL_UNIT, dictionary_string(dictionary, unit));
    protobuf_put_message(sample, SAMPLE_LABEL, &message);
}

/* pprof takes `-tagfocus=pid=7` to be about a number, and drops a number of 0 unless it has a unit. */
static void put_label(struct dictionary *dictionary, const struct label *label, struct text *sample)
{
    SCOPED(text) struct text message = {0};

    if (label_is_numeric(label->key)) {
        put_number_label(dictionary, label->key, strtoull(label->value, NULL, 10), label->key, sample);
        return;
    }
    protobuf_put_number(&message, LABEL_KEY, dictionary_string(dictionary, label->key));
    protobuf_put_number(&message, LABEL_STRING, dictionary_string(dictionary, label->value));
    protobuf_put_message(sample, SAMPLE_LABEL, &message);
}

struct error *pprof_writer_add(struct pprof_writer *writer, const struct aggregate_row *row,
                               const struct aggregate_tick *part)
{
    const struct sample_type *type = &writer->report->accounts->type;
    struct dictionary *dictionary = &writer->dictionary;
    SCOPED(text) struct text sample = {0};
    SCOPED(text) struct text list = {0};

    TRY(dictionary_list_stack(dictionary, &row->stack, &list));
    protobuf_put_message(&sample, SAMPLE_LOCATIONS, &list);
    protobuf_put_varint(&list, part->events);
    if (type->measure)
        protobuf_put_varint(&list, part->value * (type->period ?: 1));
    protobuf_put_message(&sample, SAMPLE_VALUES, &list);
    for (size_t i = 0; i < row->label_count; i++)
        if (row->labels[i].value)
            put_label(dictionary, &row->labels[i], &sample);
    if (part->duration) {
        put_number_label(dictionary, PPROF_TIME, part->time, NANOSECONDS, &sample);
        put_number_label(dictionary, PPROF_DURATION, part->duration, NANOSECONDS, &sample);
    }
    protobuf_put_message(&writer->profile, PROFILE_SAMPLE, &sample);
    return NULL;
}

/* pprof names a profile after its first mapping, so programs go before libraries. Parca demands that the nth
 * mapping has the id n, so `ids` gets the new one of each. */
static void put_mappings(struct pprof_writer *writer, uint32_t *ids)
{
    struct dictionary *dictionary = &writer->dictionary;
    SCOPED(text) struct text message = {0};
    uint32_t id = 0;

    for (int pass = 0; pass < 2; pass++) {
        VECTOR_FOR_EACH (mapping, &dictionary->mappings) {
            if (mapping->is_program != (pass == 0))
                continue;
            ids[mapping - dictionary->mappings.items + 1] = ++id;
            protobuf_put_number(&message, MAPPING_ID, id);
            protobuf_put_number(&message, MAPPING_LIMIT, MAPPING_SIZE);
            protobuf_put_number(&message, MAPPING_FILE, mapping->file);
            protobuf_put_number(&message, MAPPING_BUILD_ID, dictionary_string(dictionary, mapping->file_key));
            /* Or pprof would name the frames again, from whatever file has that path where it runs. */
            for (uint32_t field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINES; field++)
                protobuf_put_number(&message, field, true);
            protobuf_put_message(&writer->profile, PROFILE_MAPPING, &message);
        }
    }
}

struct error *pprof_writer_end(struct pprof_writer *writer, struct text *packed)
{
    const struct dictionary *dictionary = &writer->dictionary;
    AUTO_FREE uint32_t *mapping_ids = calloc(dictionary->mappings.count + 1, sizeof(*mapping_ids));
    SCOPED(text) struct text message = {0};

    TRY_ALLOC(mapping_ids && !dictionary->failed);
    put_mappings(writer, mapping_ids);
    for (size_t i = 0; i < dictionary->locations.entries.count; i++) {
        const struct dictionary_location *location = dictionary->locations.entries.items[i].bytes;

        protobuf_put_number(&message, LOCATION_ID, i + 1);
        protobuf_put_number(&message, LOCATION_MAPPING, mapping_ids[location->mapping]);
        protobuf_put_number(&message, LOCATION_ADDRESS, location->address);
        dictionary_put_lines(location, LOCATION_LINE, &message);
        protobuf_put_message(&writer->profile, PROFILE_LOCATION, &message);
    }
    /* No system name, or pprof would demangle it again. */
    for (size_t i = 0; i < dictionary->functions.entries.count; i++) {
        const struct dictionary_function *function = dictionary->functions.entries.items[i].bytes;

        protobuf_put_number(&message, FUNCTION_ID, i + 1);
        protobuf_put_number(&message, FUNCTION_NAME, function->name);
        protobuf_put_number(&message, FUNCTION_FILE, function->file);
        protobuf_put_message(&writer->profile, PROFILE_FUNCTION, &message);
    }
    dictionary_put_strings(dictionary, PROFILE_STRING, &writer->profile);
    TRY_ALLOC(!writer->profile.failed && !dictionary->failed);
    return gzip_pack(text_bytes(&writer->profile), packed);
}

static struct error *write_pprof(const struct report *report, FILE *stream)
{
    SCOPED(pprof_writer)
    struct pprof_writer writer = pprof_writer_begin(report, pprof_types_of(&report->accounts->type));
    SCOPED(text) struct text packed = {0};
    AUTO_VECTOR struct tick_list ticks = {0};

    TRY_ALLOC(aggregate_list_ticks(report->aggregate, &ticks));
    for (size_t i = 0, next = 0; i < aggregate_row_count(report->aggregate); i++) {
        const struct aggregate_row row = aggregate_row(report->aggregate, i);
        struct aggregate_tick rest = {.value = row.weight.value, .events = row.weight.events};

        for (; next < ticks.count && ticks.items[next].row == i; next++) {
            TRY(pprof_writer_add(&writer, &row, &ticks.items[next]));
            rest.value -= ticks.items[next].value;
            rest.events -= ticks.items[next].events;
        }
        if (rest.value || rest.events || !ticks.count)
            TRY(pprof_writer_add(&writer, &row, &rest));
    }
    TRY(pprof_writer_end(&writer, &packed));
    fwrite(packed.chars.items, 1, packed.chars.count, stream);
    return NULL;
}

const struct format pprof_format = {.name = "pprof",
                                    .extensions = {".pb.gz", ".pprof"},
                                    .has_all_labels = true,
                                    .is_whole_file = true,
                                    .is_binary = true,
                                    .has_timeline = true,
                                    .write = write_pprof,
                                    .recognizes = pprof_recognizes,
                                    .read = pprof_read_file};
