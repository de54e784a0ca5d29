/* Reads back the profiles that formats/pprof.c writes. */
#include "formats/pprof.h"

#include <errno.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/gzip.h"
#include "base/memory.h"
#include "base/protobuf.h"
#include "sample/numbered_stack.h"

#define LARGEST_PROFILE (UINT64_C(1) << 30)
#define MAX_FIELD 15
#define FEWEST_FIELDS 3 /* a sample type, and its two strings */

/* The last value of each field of a small message. */
struct message {
    struct bytes whole;
    uint64_t fields[MAX_FIELD + 1];
};

struct location {
    const struct module *module; /* if it is still to be named */
    uint64_t offset;
    struct named_frame named;
    enum stack_end end; /* if it only marks a stack as cut short */
};

struct profile {
    struct recording *recording;
    VECTOR(const char *) strings;
    struct map tables[PROFILE_FUNCTION + 1]; /* by field: mappings, locations and functions, by id */
    struct map locations;                    /* those that have been made sense of */
    VECTOR(struct message) types;
    uint64_t period_name; /* its string's index */
    struct arena arena;
    bool is_damaged;
};

static void profile_deinit(struct profile *profile)
{
    free((void *)profile->strings.items);
    for (size_t i = 0; i < ARRAY_SIZE(profile->tables); i++)
        map_deinit(&profile->tables[i]);
    map_deinit(&profile->locations);
    free(profile->types.items);
    arena_deinit(&profile->arena);
}

static struct message message_from(struct profile *profile, struct bytes bytes)
{
    struct reader reader = reader_at(bytes, 0);
    struct message message = {.whole = bytes};

    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (field.number <= MAX_FIELD)
            message.fields[field.number] = field.value;
    profile->is_damaged |= reader.failed;
    return message;
}

static const char *string_at(struct profile *profile, uint64_t index)
{
    profile->is_damaged |= index >= profile->strings.count;
    return index < profile->strings.count ? profile->strings.items[index] : "";
}

static const struct message *entry(struct profile *profile, size_t table, uint64_t id)
{
    static const struct message none;
    const struct message *found = map_get(&profile->tables[table], id);

    profile->is_damaged |= id && !found;
    return found ?: &none;
}

static struct bytes bytes_of(const char *string)
{
    return (struct bytes){(const uint8_t *)string, strlen(string)};
}

static struct error *read_tables(struct profile *profile, struct bytes bytes)
{
    struct reader reader = reader_at(bytes, 0);

    for (struct protobuf_field field; protobuf_next(&reader, &field) && !profile->is_damaged;) {
        if (field.number == PROFILE_STRING) {
            const char *string =
                arena_copy(&profile->recording->arena,
                           field.bytes.size ? field.bytes.data : (const uint8_t *)"", field.bytes.size);

            TRY_ALLOC(string && VECTOR_PUSH(&profile->strings, string));
        } else if (field.number == PROFILE_SAMPLE_TYPE && profile->types.count < MAX_FIELD) {
            TRY_ALLOC(VECTOR_PUSH(&profile->types, message_from(profile, field.bytes)));
        } else if (field.number == PROFILE_PERIOD_TYPE) {
            profile->period_name = message_from(profile, field.bytes).fields[VALUE_TYPE_NAME];
        } else if (field.number >= PROFILE_MAPPING && field.number <= PROFILE_FUNCTION) {
            const struct message message = message_from(profile, field.bytes);

            /* Each has its id in the first field. */
            if (message.fields[1] && !map_get(&profile->tables[field.number], message.fields[1])) {
                struct message *copy = arena_copy(&profile->arena, &message, sizeof(message));

                TRY_ALLOC(copy && map_put(&profile->tables[field.number], message.fields[1], copy));
            }
        }
    }
    profile->is_damaged |= reader.failed;
    return NULL;
}

static bool can_be_added(const struct sample_type *all, const struct sample_type *own)
{
    if (strcmp(all->events, own->events) != 0 || sample_type_is_weighted(all) != sample_type_is_weighted(own))
        return false;
    return sample_type_is_weighted(all) ? !strcmp(all->measure, own->measure) && !strcmp(all->unit, own->unit)
                                        : !all->period || own->period == all->period;
}

/* A profile of ours has a count, and perhaps one more value, which its period is of. A period of 1 is none.
 */
static struct error *read_type(struct profile *profile, const struct message *whole)
{
    const struct message *types = profile->types.items;
    struct recording *recording = profile->recording;
    const uint64_t start = whole->fields[PROFILE_TIME], period = whole->fields[PROFILE_PERIOD];
    const size_t count = profile->types.count;

    if (!count || count > 2 || strcmp(string_at(profile, types[0].fields[VALUE_TYPE_UNIT]), "count") != 0 ||
        (count == 2 && profile->period_name && profile->period_name != types[1].fields[VALUE_TYPE_NAME]))
        return error_new("its sample types are not those of a wholestack profile; open it with pprof");

    struct sample_type own = {.events = string_at(profile, types[0].fields[VALUE_TYPE_NAME])};
    if (count == 2) {
        own.measure = string_at(profile, types[1].fields[VALUE_TYPE_NAME]);
        own.unit = string_at(profile, types[1].fields[VALUE_TYPE_UNIT]);
        own.period = period > 1 ? period : 0;
    }
    if (!recording->type.events)
        recording->type = own;
    else if (!can_be_added(&recording->type, &own))
        return error_new("it measures something else than the input before it, or at another rate; give it "
                         "in a run of its own");
    recording->start = MIN(recording->start ?: start, start);
    recording->duration += whole->fields[PROFILE_DURATION];
    return NULL;
}

/* The reverse of symbol_title(), for a function whose file is known. */
static struct error *split_title(struct arena *arena, struct symbol *symbol)
{
    const char *script = path_base_name(symbol->file);
    const size_t length = strlen(symbol->name), ending = strlen(" []") + strlen(script);
    const char *start = symbol->name + length - MIN(ending, length);

    if (length > ending && !strncmp(start, " [", 2) && !strncmp(start + 2, script, strlen(script)) &&
        path_ends_with(start, "]")) {
        symbol->script = script;
        TRY_ALLOC(symbol->name = arena_copy(arena, symbol->name, length - ending));
    }
    return NULL;
}

/* Lines go from the innermost inlined function to the physical one. */
static struct error *read_lines(struct profile *profile, const struct message *location,
                                struct named_frame *named)
{
    AUTO_VECTOR VECTOR(struct symbol) symbols = {0};
    struct reader reader = reader_at(location->whole, 0);

    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (field.number != LOCATION_LINE)
            continue;

        const struct message line = message_from(profile, field.bytes);
        const uint64_t *function = entry(profile, PROFILE_FUNCTION, line.fields[LINE_FUNCTION])->fields;
        const bool has_line = profile->recording->keeps_lines && function[FUNCTION_FILE];

        struct symbol symbol = {.name = string_at(profile, function[FUNCTION_NAME]),
                                .file = has_line ? string_at(profile, function[FUNCTION_FILE]) : NULL,
                                .line = (uint32_t)line.fields[LINE_NUMBER]};

        if (has_line)
            TRY(split_title(&profile->recording->arena, &symbol));
        TRY_ALLOC(VECTOR_PUSH(&symbols, symbol));
    }
    named->physical = symbols.count ? symbols.items[--symbols.count] : (struct symbol){.name = "[unknown]"};
    named->inlined_count = symbols.count;
    if (symbols.count)
        TRY_ALLOC(named->inlined = arena_copy(&profile->recording->arena, symbols.items,
                                              symbols.count * sizeof(*symbols.items)));
    named->is_named = named->physical.name[0] != '[';
    return NULL;
}

static struct error *read_location(struct profile *profile, const struct message *message,
                                   struct location *location)
{
    const uint64_t *mapping = entry(profile, PROFILE_MAPPING, message->fields[LOCATION_MAPPING])->fields;
    const char *path = string_at(profile, mapping[MAPPING_FILE]),
               *key = string_at(profile, mapping[MAPPING_BUILD_ID]);
    struct named_frame *named = &location->named;

    TRY(read_lines(profile, message, named));
    named->frame.kind = FRAME_NAMED;
    if (!strcmp(named->physical.name, stack_end_mark(STACK_NO_UNWIND_DATA)))
        location->end = STACK_CUT_IN_RECORDING;
    if (!strcmp(path, PPROF_KERNEL)) {
        named->frame.kind = FRAME_KERNEL;
        named->module_name = "kernel";
    } else if (*path) {
        location->offset =
            message->fields[LOCATION_ADDRESS] - mapping[MAPPING_START] + mapping[MAPPING_FILE_OFFSET];
        named->file_key = raw_key_parse(bytes_of(key), &(struct identity){0}, &(uint64_t){0}) ? key : NULL;
        TRY(recording_module(profile->recording, bytes_of(named->file_key ?: ""), bytes_of(path),
                             &named->frame.module));
        named->frame =
            (struct frame){.kind = FRAME_FILE, .module = named->frame.module, .offset = location->offset};
        named->module_name = named->frame.module->name;
        location->module = named->file_key && !named->is_named ? named->frame.module : NULL;
    }
    return NULL;
}

static struct error *push_location(struct profile *profile, uint64_t id)
{
    struct recording *recording = profile->recording;
    struct stack *stack = &recording->stack;
    struct location *location = map_get(&profile->locations, id);

    if (!location) {
        TRY_ALLOC((location = arena_alloc(&recording->arena, sizeof(*location))) &&
                  map_put(&profile->locations, id, location));
        TRY(read_location(profile, entry(profile, PROFILE_LOCATION, id), location));
    }
    if (location->end) {
        *(stack->frames.count == stack->kernel_count ? &stack->kernel_end : &stack->user_end) = location->end;
        return NULL;
    }
    if (!strcmp(location->named.physical.name, PPROF_NO_FRAMES))
        return NULL;
    stack->kernel_count +=
        location->named.frame.kind == FRAME_KERNEL && stack->kernel_count == stack->frames.count;
    return location->module ? recording_push_raw(recording, location->module, location->offset)
                            : recording_push_named(recording, &location->named);
}

static void read_label(struct profile *profile, struct bytes bytes)
{
    const struct message label = message_from(profile, bytes);
    const char *key = string_at(profile, label.fields[LABEL_KEY]);
    char number[24];

    snprintf(number, sizeof(number), "%" PRIu64, label.fields[LABEL_NUMBER]);
    label_set_add_builtin(&profile->recording->labels, key,
                          bytes_of(label.fields[LABEL_STRING] || !label_is_numeric(key)
                                       ? string_at(profile, label.fields[LABEL_STRING])
                                       : number));
}

/* A list of numbers may be packed into one field, or be a field for each; pprof writes both. */
static bool next_number(struct protobuf_field *field, struct reader *packed, uint64_t *number)
{
    if (!field->bytes.data) {
        *number = field->value;
        field->bytes.data = (const uint8_t *)"";
        return true;
    }
    if (!reader_left(packed))
        return false;
    *number = reader_uleb128(packed);
    return true;
}

static struct error *read_sample(struct profile *profile, struct bytes bytes, bool only_checks)
{
    struct reader reader = reader_at(bytes, 0);
    uint64_t values[2] = {0}, number;
    size_t value_count = 0;

    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        struct reader packed = reader_at(field.bytes, 0);

        if (field.number == SAMPLE_LABEL)
            read_label(profile, field.bytes);
        while (field.number == SAMPLE_LOCATIONS && next_number(&field, &packed, &number))
            TRY(push_location(profile, number));
        while (field.number == SAMPLE_VALUES && value_count < ARRAY_SIZE(values) &&
               next_number(&field, &packed, &number))
            values[value_count++] = number;
        profile->is_damaged |= packed.failed;
    }
    profile->is_damaged |= reader.failed || values[0] > INT64_MAX || values[1] > INT64_MAX;
    if (only_checks) {
        recording_drop_stack(profile->recording);
        return NULL;
    }
    return recording_finish_stack(
        profile->recording,
        &(struct weight){.events = values[0],
                         .value = values[sample_type_is_weighted(&profile->recording->type)]});
}

static struct error *read_samples(struct profile *profile, struct bytes whole, bool only_checks)
{
    struct reader reader = reader_at(whole, 0);

    for (struct protobuf_field field; !profile->is_damaged && protobuf_next(&reader, &field);)
        if (field.number == PROFILE_SAMPLE)
            TRY(read_sample(profile, field.bytes, only_checks));
    return NULL;
}

static bool is_compressed(struct bytes file)
{
    return file.size && file.data[0] == GZIP_FIRST_BYTE;
}

/* Text can pass for a field or two, but has no bytes as low as a profile's tags and lengths. */
bool pprof_recognizes(struct bytes start)
{
    struct reader reader = reader_at(start, 0);
    size_t fields = 0;
    bool is_binary = false;

    for (size_t i = 0; i < start.size; i++)
        is_binary |= start.data[i] < '\t';
    for (struct protobuf_field field; protobuf_next(&reader, &field); fields++)
        if (!field.number || field.number > MAX_FIELD)
            return is_compressed(start);
    return is_compressed(start) || (is_binary && fields >= FEWEST_FIELDS);
}

struct error *pprof_read(struct bytes file, struct recording *recording)
{
    SCOPED(profile) struct profile profile = {.recording = recording};
    SCOPED(text) struct text unpacked = {0};

    if (is_compressed(file)) {
        TRY(gzip_unpack(file, LARGEST_PROFILE, &unpacked));
        file = text_bytes(&unpacked);
    }

    const struct message whole = message_from(&profile, file);
    TRY(read_tables(&profile, whole.whole));
    /* So that a damaged profile adds nothing. */
    TRY(read_samples(&profile, whole.whole, true));
    if (!profile.is_damaged)
        TRY(read_type(&profile, &whole));
    TRY(read_samples(&profile, whole.whole, false));
    if (!profile.is_damaged)
        return NULL;
    return file.size && !memchr(file.data, '\0', file.size) && file.data[file.size - 1] == '\n'
               ? error_new("it is compressed text, and no pprof profile; pipe it through zcat")
               : error_new("it is damaged, or is no pprof profile");
}

struct error *pprof_read_file(FILE *file, struct text *text, struct recording *recording)
{
    char block[16384];

    for (size_t size; (size = fread(block, 1, sizeof(block), file));) {
        TRY(memory_check_growth(text->chars.count, text->chars.count + size));
        text_append_bytes(text, block, size);
    }
    if (ferror(file))
        return error_errno(errno, "cannot read it");
    TRY_ALLOC(!text->failed);
    return pprof_read(text_bytes(text), recording);
}
