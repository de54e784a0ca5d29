/*
 * pprof's protocol buffer, compressed with gzip.
 *
 * Each file is one mapping that starts at 0, so an address is a file offset. It is then the same in every
 * process and on every host, and profiles merge.
 */
#include <inttypes.h>

#include "base/gzip.h"
#include "base/interner.h"
#include "base/protobuf.h"
#include "formats/format.h"
#include "formats/pprof.h"
#include "sample/accounts_text.h"

#define MAPPING_SIZE (UINT64_C(1) << 40)

struct mapping_key {
    uint64_t file;
    uint64_t build_id;
    uint64_t is_program;
};

/* Running out of memory sticks in `profile.failed`. */
struct builder {
    const struct report *report;
    struct text profile;
    struct interner strings;
    struct interner functions; /* a name and a file */
    struct interner mappings;
    struct interner locations; /* a frame's number, or past all those a stack's end */
    struct text escaped;
};

static void builder_deinit(struct builder *builder)
{
    text_deinit(&builder->profile);
    interner_deinit(&builder->strings);
    interner_deinit(&builder->functions);
    interner_deinit(&builder->mappings);
    interner_deinit(&builder->locations);
    text_deinit(&builder->escaped);
}

/* Numbers `key` from 1, as ids are. Returns whether it is new. */
static bool number(struct builder *builder, struct interner *table, const void *key, size_t size,
                   uint64_t *id)
{
    const size_t before = table->entries.count;
    uint32_t index = 0;

    builder->profile.failed |= !interner_add(table, key, size, &index);
    *id = index + 1;
    return table->entries.count > before;
}

/* Escaped, since the format demands UTF-8 and pprof prints what it is given. */
static uint64_t string_index(struct builder *builder, const char *string)
{
    struct text *escaped = &builder->escaped;
    uint64_t id;

    text_clear(escaped);
    text_append_escaped(escaped, string ?: "");
    if (number(builder, &builder->strings, text_string(escaped), escaped->chars.count, &id))
        protobuf_put_message(&builder->profile, PROFILE_STRING, escaped);
    return id - 1;
}

static void put_line(struct builder *builder, const struct symbol *symbol, struct text *location)
{
    SCOPED(text) struct text title = {0}, message = {0};
    const uint64_t key[] = {string_index(builder, symbol_title(symbol, &title)),
                            string_index(builder, symbol->file)};
    uint64_t id;

    /* No system name, or pprof would demangle it again. */
    if (number(builder, &builder->functions, key, sizeof(key), &id)) {
        protobuf_put_number(&message, FUNCTION_ID, id);
        protobuf_put_number(&message, FUNCTION_NAME, key[0]);
        protobuf_put_number(&message, FUNCTION_FILE, key[1]);
        protobuf_put_message(&builder->profile, PROFILE_FUNCTION, &message);
    }
    protobuf_put_number(&message, LINE_FUNCTION, id);
    protobuf_put_number(&message, LINE_NUMBER, symbol->line);
    protobuf_put_message(location, LOCATION_LINE, &message);
}

static uint64_t mapping_for(struct builder *builder, const struct named_frame *named)
{
    const struct module *module = named->frame.module;
    struct mapping_key key = {0};
    uint64_t id;

    if (named->frame.kind == FRAME_KERNEL) {
        key.file = string_index(builder, PPROF_KERNEL);
    } else if (module) {
        key.file = string_index(builder, *module->path ? module->path : named->module_name);
        key.build_id = string_index(builder, named->file_key);
        key.is_program = *module->path == '/' && !strstr(named->module_name, ".so");
    } else {
        return 0;
    }
    number(builder, &builder->mappings, &key, sizeof(key), &id);
    return id;
}

/* `named` is NULL for the mark of a stack that is cut short.
 * A kernel address would tell where the kernel lies. */
static uint64_t location_for(struct builder *builder, uint64_t key, const struct named_frame *named,
                             const char *mark)
{
    SCOPED(text) struct text location = {0};
    uint64_t id;

    if (!number(builder, &builder->locations, &key, sizeof(key), &id))
        return id;
    protobuf_put_number(&location, LOCATION_ID, id);
    if (named) {
        protobuf_put_number(&location, LOCATION_MAPPING, mapping_for(builder, named));
        protobuf_put_number(&location, LOCATION_ADDRESS,
                            named->frame.kind == FRAME_KERNEL ? 0 : frame_lookup_offset(&named->frame));
        for (size_t i = 0; i < named->inlined_count; i++)
            put_line(builder, &named->inlined[i], &location);
    }
    put_line(builder, named ? &named->physical : &(struct symbol){.name = mark}, &location);
    protobuf_put_message(&builder->profile, PROFILE_LOCATION, &location);
    return id;
}

static struct error *list_locations(struct builder *builder, struct stack_part part, struct text *list)
{
    for (size_t i = 0; i < part.count; i++) {
        struct named_frame named;

        /* How many inlined frames it shows depends on its callee. */
        TRY(symbolizer_name_in_stack(builder->report->symbolizer, part.frames, i, &named));
        protobuf_put_varint(
            list, location_for(builder, (uint64_t)named.inlined_count << 32 | part.frames[i], &named, NULL));
    }
    if (part.end != STACK_WHOLE)
        protobuf_put_varint(list,
                            location_for(builder, UINT64_MAX - part.end, NULL, stack_end_mark(part.end)));
    return NULL;
}

/* pprof takes `-tagfocus=pid=7` to be about a number, and drops a number of 0 unless it has a unit. */
static void put_label(struct builder *builder, const struct label *label, struct text *sample)
{
    SCOPED(text) struct text message = {0};

    protobuf_put_number(&message, LABEL_KEY, string_index(builder, label->key));
    if (label_is_numeric(label->key)) {
        protobuf_put_number(&message, LABEL_NUMBER, strtoull(label->value, NULL, 10));
        protobuf_put_number(&message, LABEL_UNIT, string_index(builder, label->key));
    } else {
        protobuf_put_number(&message, LABEL_STRING, string_index(builder, label->value));
    }
    protobuf_put_message(sample, SAMPLE_LABEL, &message);
}

static struct error *put_sample(struct builder *builder, const struct aggregate_row *row)
{
    const struct sample_type *type = &builder->report->accounts->type;
    SCOPED(text) struct text sample = {0};
    SCOPED(text) struct text list = {0};

    TRY(list_locations(builder, row->stack.kernel, &list));
    TRY(list_locations(builder, row->stack.user, &list));
    /* pprof leaves a sample with no frames out of its graphs. */
    if (!list.chars.count)
        protobuf_put_varint(&list, location_for(builder, UINT64_MAX, NULL, PPROF_NO_FRAMES));
    protobuf_put_message(&sample, SAMPLE_LOCATIONS, &list);
    protobuf_put_varint(&list, row->weight.events);
    if (type->measure)
        protobuf_put_varint(&list, row->weight.value * (type->period ?: 1));
    protobuf_put_message(&sample, SAMPLE_VALUES, &list);
    for (size_t i = 0; i < row->label_count; i++)
        if (row->labels[i].value)
            put_label(builder, &row->labels[i], &sample);
    protobuf_put_message(&builder->profile, PROFILE_SAMPLE, &sample);
    return NULL;
}

/* pprof names a profile after its first mapping, so programs go before libraries. */
static void put_mappings(struct builder *builder, bool programs)
{
    SCOPED(text) struct text message = {0};

    VECTOR_FOR_EACH (entry, &builder->mappings.entries) {
        const struct mapping_key *key = entry->bytes;

        if (key->is_program != programs)
            continue;
        protobuf_put_number(&message, MAPPING_ID, (uint64_t)(entry - builder->mappings.entries.items) + 1);
        protobuf_put_number(&message, MAPPING_LIMIT, MAPPING_SIZE);
        protobuf_put_number(&message, MAPPING_FILE, key->file);
        protobuf_put_number(&message, MAPPING_BUILD_ID, key->build_id);
        /* Or pprof would name the frames again, from whatever file has that path where it runs. */
        for (uint32_t field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINES; field++)
            protobuf_put_number(&message, field, true);
        protobuf_put_message(&builder->profile, PROFILE_MAPPING, &message);
    }
}

static void put_value_type(struct builder *builder, uint32_t field, const char *name, const char *unit)
{
    SCOPED(text) struct text message = {0};

    protobuf_put_number(&message, VALUE_TYPE_NAME, string_index(builder, name));
    protobuf_put_number(&message, VALUE_TYPE_UNIT, string_index(builder, unit));
    protobuf_put_message(&builder->profile, field, &message);
}

static void put_preamble(struct builder *builder)
{
    const struct report *report = builder->report;
    const struct sample_type *type = &report->accounts->type;
    SCOPED(text) struct text comment = {0};

    string_index(builder, "");
    put_value_type(builder, PROFILE_SAMPLE_TYPE, type->events, "count");
    if (type->measure)
        put_value_type(builder, PROFILE_SAMPLE_TYPE, type->measure, type->unit);
    put_value_type(builder, PROFILE_PERIOD_TYPE, type->measure ?: type->events,
                   type->measure ? type->unit : "count");
    protobuf_put_number(&builder->profile, PROFILE_PERIOD, type->period ?: 1);
    protobuf_put_number(&builder->profile, PROFILE_TIME, report->start);
    protobuf_put_number(&builder->profile, PROFILE_DURATION, report->end - report->start);
    text_printf(&comment, "%s: ", report->tool);
    accounts_describe(report->accounts, &comment);
    protobuf_put_number(&builder->profile, PROFILE_COMMENT, string_index(builder, text_string(&comment)));
}

static struct error *write_pprof(const struct report *report, FILE *stream)
{
    SCOPED(builder) struct builder builder = {.report = report};

    put_preamble(&builder);
    for (size_t i = 0; i < aggregate_row_count(report->aggregate); i++) {
        const struct aggregate_row row = aggregate_row(report->aggregate, i);

        TRY(put_sample(&builder, &row));
    }
    put_mappings(&builder, true);
    put_mappings(&builder, false);
    TRY_ALLOC(!builder.profile.failed);
    return gzip_write(text_bytes(&builder.profile), stream);
}

const struct format pprof_format = {.name = "pprof",
                                    .extensions = {".pb.gz", ".pprof"},
                                    .has_all_labels = true,
                                    .is_binary = true,
                                    .write = write_pprof,
                                    .recognizes = pprof_recognizes,
                                    .read = pprof_read_file};
