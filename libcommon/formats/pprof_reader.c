/* Reads profile.proto, from formats/pprof.c or from anyone. */
#include "formats/pprof.h"

#include <inttypes.h>

#include "base/gzip.h"
#include "base/protobuf.h"
#include "runtimes/runtime.h"
#include "sample/numbered_stack.h"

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
    struct map locations[2]; /* those that have been made sense of: as they are, and reversed */
    VECTOR(uint64_t) ids;    /* of the locations of one sample */
    VECTOR(struct message) types;
    uint64_t period_name; /* its string's index */
    uint64_t period;      /* 0 once a sample's value is not that many times its count */
    size_t value_type;    /* these two are indices of types */
    size_t count_type;    /* SIZE_MAX if none counts the events */
    bool has_negative_value;
    struct arena arena;
    bool is_damaged;
};

static void profile_deinit(struct profile *profile)
{
    free((void *)profile->strings.items);
    for (size_t i = 0; i < ARRAY_SIZE(profile->tables); i++)
        map_deinit(&profile->tables[i]);
    map_deinit(&profile->locations[false]);
    map_deinit(&profile->locations[true]);
    free(profile->ids.items);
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

static const char *type_name(struct profile *profile, size_t index)
{
    return string_at(profile, profile->types.items[index].fields[VALUE_TYPE_NAME]);
}

static const char *type_unit(struct profile *profile, size_t index)
{
    return string_at(profile, profile->types.items[index].fields[VALUE_TYPE_UNIT]);
}

/* As in pprof, the last is the default unless the profile names one. A count goes before what it is of. */
static struct error *choose_type(struct profile *profile, const struct message *whole)
{
    const char *asked = profile->recording->wanted_type;
    const char *wanted = asked ?: string_at(profile, whole->fields[PROFILE_DEFAULT_TYPE]);
    const size_t count = profile->types.count;
    SCOPED(text) struct text names = {0};
    size_t index = 0;

    for (; index < count && strcmp(type_name(profile, index), wanted) != 0; index++)
        text_printf(&names, "%s%s", index ? ", " : "", type_name(profile, index));
    if (index == count && asked)
        return error_new("it has no sample type '%s'; use one of %s", asked, text_string(&names));
    profile->value_type = index = MIN(index, count - 1);
    profile->count_type = !strcmp(type_unit(profile, index), "count")                ? index
                          : index && !strcmp(type_unit(profile, index - 1), "count") ? index - 1
                                                                                     : SIZE_MAX;
    if (count == 2 && !profile->count_type && whole->fields[PROFILE_PERIOD] > 1 &&
        (!profile->period_name || !strcmp(string_at(profile, profile->period_name), type_name(profile, 1))))
        profile->period = whole->fields[PROFILE_PERIOD];
    return NULL;
}

static struct error *enter_type(struct profile *profile, const struct message *whole)
{
    const size_t measured = profile->period ? 1 : profile->value_type;
    struct sample_type type = {
        .events = profile->count_type == SIZE_MAX ? "samples" : type_name(profile, profile->count_type),
        .period = profile->period};

    if (profile->has_negative_value)
        return error_new(
            "it has negative values, as a difference has; give both profiles to {prefix}stackview --diff");
    if (measured != profile->count_type) {
        type.measure = type_name(profile, measured);
        type.unit = type_unit(profile, measured);
    }
    TRY(recording_set_type(profile->recording, &type));
    recording_cover(profile->recording, whole->fields[PROFILE_TIME] & INT64_MAX,
                    whole->fields[PROFILE_DURATION] & INT64_MAX);
    return NULL;
}

/* Lines go from the innermost inlined function to the physical one. */
static struct error *read_lines(struct profile *profile, const struct message *location, bool is_reversed,
                                struct named_frame *named)
{
    AUTO_VECTOR VECTOR(struct symbol) symbols = {0};
    struct reader reader = reader_at(location->whole, 0);

    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (field.number != LOCATION_LINE)
            continue;

        const struct message line = message_from(profile, field.bytes);
        const uint64_t *function = entry(profile, PROFILE_FUNCTION, line.fields[LINE_FUNCTION])->fields;
        const char *file = string_at(profile, function[FUNCTION_FILE]);
        struct symbol symbol = {
            .name = string_at(profile, function[FUNCTION_NAME] ?: function[FUNCTION_SYSTEM_NAME]),
            .file = profile->recording->keeps_lines && *file ? file : NULL,
            .line = (uint32_t)line.fields[LINE_NUMBER]};

        named->runtime = runtime_of_source(file) ?: runtime_of_title(symbol.name);
        TRY(recording_split_title(profile->recording, &symbol));
        TRY_ALLOC(!*symbol.name || VECTOR_PUSH(&symbols, symbol));
    }
    for (size_t i = 0; is_reversed && i < symbols.count / 2; i++) {
        const struct symbol outer = symbols.items[i];

        symbols.items[i] = symbols.items[symbols.count - 1 - i];
        symbols.items[symbols.count - 1 - i] = outer;
    }
    named->physical = symbols.count ? symbols.items[--symbols.count] : (struct symbol){0};
    named->inlined_count = profile->recording->drops_inlined ? 0 : symbols.count;
    if (named->inlined_count)
        TRY_ALLOC(named->inlined = arena_copy(&profile->recording->arena, symbols.items,
                                              symbols.count * sizeof(*symbols.items)));
    named->is_named = named->physical.name && named->physical.name[0] != '[';
    return NULL;
}

/* A runtime's frames that are in no file have the mapping "[NAME]". */
static enum runtime_id runtime_of_mapping(const char *path)
{
    char name[32] = "";

    return sscanf(path, "[%31[^]]", name) == 1 ? runtime_named(name) : NO_RUNTIME;
}

static struct error *read_location(struct profile *profile, const struct message *message, bool is_reversed,
                                   struct location *location)
{
    const uint64_t *mapping = entry(profile, PROFILE_MAPPING, message->fields[LOCATION_MAPPING])->fields;
    const char *path = string_at(profile, mapping[MAPPING_FILE]),
               *key = string_at(profile, mapping[MAPPING_BUILD_ID]);
    struct recording *recording = profile->recording;
    struct named_frame *named = &location->named;

    TRY(read_lines(profile, message, is_reversed, named));
    named->frame.kind = FRAME_NAMED;
    location->offset = message->fields[LOCATION_ADDRESS];
    if (has_prefix(path, PPROF_KERNEL)) {
        named->frame.kind = FRAME_KERNEL;
        named->module_name = "kernel";
    } else if (runtime_of_mapping(path)) {
        named->runtime = runtime_of_mapping(path);
    } else if (*path) {
        location->offset += mapping[MAPPING_FILE_OFFSET] - mapping[MAPPING_START];
        named->file_key =
            raw_key_parse(bytes_of_string(key), &(struct identity){0}, &(uint64_t){0}) ? key : NULL;
        TRY(recording_module(recording, bytes_of_string(named->file_key ?: ""), bytes_of_string(path),
                             &named->frame.module));
        named->frame =
            (struct frame){.kind = FRAME_FILE, .module = named->frame.module, .offset = location->offset};
        named->module_name = named->frame.module->name;
        if (named->file_key && !named->is_named &&
            (!recording->keeps_nameless || !named->physical.name ||
             raw_frame_parse(bytes_of_string(named->physical.name), &(struct raw_frame){0})))
            location->module = named->frame.module;
    }
    if (!named->physical.name)
        TRY_ALLOC(named->physical.name =
                      arena_printf(&recording->arena, "[%s%s0x%" PRIx64 "]", named->module_name ?: "",
                                   named->module_name ? "+" : "", location->offset));
    if (!strcmp(named->physical.name, stack_end_mark(STACK_NO_UNWIND_DATA)))
        location->end = STACK_CUT_IN_RECORDING;
    return NULL;
}

/* The lines of a location in a waker's stack are reversed, as its frames are. */
static struct error *find_location(struct profile *profile, uint64_t id, bool is_reversed,
                                   struct location **location)
{
    struct map *known = &profile->locations[is_reversed];

    if ((*location = map_get(known, id)))
        return NULL;
    TRY_ALLOC((*location = arena_alloc(&profile->recording->arena, sizeof(**location))) &&
              map_put(known, id, *location));
    return read_location(profile, entry(profile, PROFILE_LOCATION, id), is_reversed, *location);
}

static struct error *push_location(struct profile *profile, uint64_t id, bool is_reversed)
{
    struct recording *recording = profile->recording;
    struct stack *stack = &recording->stack;
    struct location *location;

    TRY(find_location(profile, id, is_reversed, &location));
    if (location->end) {
        *(stack->frames.count == stack->kernel_count ? &stack->kernel_end : &stack->user_end) = location->end;
        return NULL;
    }
    if (!strcmp(location->named.physical.name, PPROF_NO_FRAMES))
        return NULL;
    return location->module ? recording_push_raw(recording, location->module, location->offset)
                            : recording_push_named(recording, &location->named);
}

/* For a link that is the locations from `first` to before `end`. A waker's name is the first. */
static struct error *push_link(struct profile *profile, size_t first, size_t end, bool is_waker)
{
    const uint64_t *ids = profile->ids.items;
    struct location *root = NULL;

    if (is_waker)
        TRY(find_location(profile, ids[first++], false, &root));
    for (size_t i = 0; first + i < end; i++)
        TRY(push_location(profile, ids[is_waker ? end - 1 - i : first + i], is_waker));
    return recording_link_stack(profile->recording,
                                (struct waker){.name = root ? root->named.physical.name : NULL});
}

static struct error *push_locations(struct profile *profile)
{
    size_t marks[MOST_LINKS + 1], count = 0, first = 0;
    struct location *location;

    for (size_t i = 1; i < profile->ids.count && count < ARRAY_SIZE(marks); i++) {
        TRY(find_location(profile, profile->ids.items[i], false, &location));
        if (!strcmp(location->named.physical.name, LINK_MARK) &&
            (count % 2 || !count || i > marks[count - 1] + 1))
            marks[count++] = i;
    }
    for (size_t i = 0; is_chain_length(count) && i < count; first = marks[i++] + 1)
        TRY(push_link(profile, first, marks[i], i % 2 == 0));
    for (; first < profile->ids.count; first++)
        TRY(push_location(profile, profile->ids.items[first], false));
    return NULL;
}

#define MAX_LABEL_BYTES (1 << 20) /* of one sample, which may name one long string again and again */

/* `time` gets the start of a tick, and in place of its end its duration. Returns the size of the label. */
static size_t read_label(struct profile *profile, struct bytes bytes, struct time_span *time)
{
    const struct message label = message_from(profile, bytes);
    const char *key = string_at(profile, label.fields[LABEL_KEY]);
    const bool is_number = !label.fields[LABEL_STRING] &&
                           (label.fields[LABEL_NUMBER] || label.fields[LABEL_UNIT] || label_is_numeric(key));
    char number[24];
    const char *value = is_number ? number : string_at(profile, label.fields[LABEL_STRING]);

    snprintf(number, sizeof(number), "%" PRId64, (int64_t)label.fields[LABEL_NUMBER]);
    if (is_number && !strcmp(key, PPROF_TIME))
        time->from = label.fields[LABEL_NUMBER];
    else if (is_number && !strcmp(key, PPROF_DURATION))
        time->until = label.fields[LABEL_NUMBER];
    else
        label_set_add_builtin(&profile->recording->labels, key, bytes_of_string(value));
    return strlen(key) + strlen(value);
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
    uint64_t values[MAX_FIELD] = {0}, number;
    struct time_span time = {0};
    size_t value_count = 0, label_bytes = 0;

    profile->ids.count = 0;
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        struct reader packed = reader_at(field.bytes, 0);

        if (field.number == SAMPLE_LABEL &&
            (label_bytes += read_label(profile, field.bytes, &time)) > MAX_LABEL_BYTES)
            return error_new("a sample has more than 1 MiB of labels");
        while (field.number == SAMPLE_LOCATIONS && next_number(&field, &packed, &number))
            TRY_ALLOC(VECTOR_PUSH(&profile->ids, number));
        while (field.number == SAMPLE_VALUES && value_count < ARRAY_SIZE(values) &&
               next_number(&field, &packed, &number))
            values[value_count++] = number;
        profile->is_damaged |= packed.failed;
    }
    TRY(push_locations(profile));

    const struct weight weight = {.value = values[profile->period ? 0 : profile->value_type],
                                  .events =
                                      profile->count_type == SIZE_MAX ? 1 : values[profile->count_type]};
    profile->is_damaged |= reader.failed || time.from > INT64_MAX / 2 || time.until > INT64_MAX / 2;
    profile->has_negative_value |= values[profile->value_type] > INT64_MAX || weight.events > INT64_MAX;
    if (values[1] != values[0] * profile->period)
        profile->period = 0;

    /* A heap profile has a sample for each place, whether or not anything of it is in use. */
    struct error *error =
        only_checks || (!weight.value && profile->types.count > 2)
            ? NULL
            : recording_add_stack(profile->recording, &weight,
                                  (struct time_span){time.from, time.from ? time.from + time.until : 0});
    recording_drop_stack(profile->recording);
    return error;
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
        TRY(gzip_unpack(file, LARGEST_UNPACKED_RECORDING, &unpacked));
        file = text_bytes(&unpacked);
    }

    const struct message whole = message_from(&profile, file);
    TRY(read_tables(&profile, whole.whole));
    profile.is_damaged |= !profile.types.count;
    if (!profile.is_damaged)
        TRY(choose_type(&profile, &whole));
    /* So that a damaged profile adds nothing. */
    TRY(read_samples(&profile, whole.whole, true));
    if (!profile.is_damaged)
        TRY(enter_type(&profile, &whole));
    TRY(read_samples(&profile, whole.whole, false));
    return profile.is_damaged ? error_new("it is damaged, or is no pprof profile") : NULL;
}

struct error *pprof_read_file(FILE *file, struct text *text, struct recording *recording)
{
    TRY(recording_read_rest(file, text));
    return pprof_read(text_bytes(text), recording);
}
