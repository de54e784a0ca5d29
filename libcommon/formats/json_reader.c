#include "formats/json_reader.h"

#include <ctype.h>
#include <json-c/json.h>

#include "base/memory.h"
#include "formats/text_lines.h"
#include "runtimes/runtime.h"

#define RECORD_START "{\"type\":\""

enum {
    PIECE_SIZE = 1 << 16, /* that is parsed between two checks of memory */
    PARSED_GROWTH = 32,   /* how many times larger a record may be once parsed */
};

struct json_reading {
    struct recording *recording;
    struct text_lines lines;
    struct json_tokener *tokener;
    size_t record_line; /* where the record that is being parsed began; 0 between records */
    size_t record_size;
    size_t accepted;
    bool is_damaged; /* the record in hand */
    bool awaits_totals;
};

static void json_reading_deinit(struct json_reading *reading)
{
    if (reading->tokener)
        json_tokener_free(reading->tokener);
}

/* Returns NULL if it is missing or null. One of another type is damage. */
static struct json_object *member(struct json_reading *reading, struct json_object *object, const char *key,
                                  enum json_type type)
{
    struct json_object *value = json_object_object_get(object, key);
    const bool fits = json_object_is_type(value, type) ||
                      (type == json_type_double && json_object_is_type(value, json_type_int));

    reading->is_damaged |= value && !fits;
    return fits ? value : NULL;
}

static size_t length_of(const struct json_object *array)
{
    return array ? json_object_array_length(array) : 0;
}

static const char *string_in(struct json_reading *reading, struct json_object *object, const char *key)
{
    return json_object_get_string(member(reading, object, key, json_type_string));
}

/* The result lives as long as the recording. */
static struct error *keep_string(struct json_reading *reading, struct json_object *object, const char *key,
                                 const char **result)
{
    const char *string = string_in(reading, object, key);

    *result = string ? recording_string(reading->recording, bytes_of_string(string)) : NULL;
    TRY_ALLOC(*result || !string);
    return NULL;
}

static bool flag_in(struct json_reading *reading, struct json_object *object, const char *key)
{
    return json_object_get_boolean(member(reading, object, key, json_type_boolean));
}

/* jq writes a large one with an exponent. */
static uint64_t number_in(struct json_reading *reading, struct json_object *object, const char *key)
{
    const struct json_object *value = member(reading, object, key, json_type_double);
    const double number = json_object_get_double(value);

    reading->is_damaged |= !(number >= 0 && number < 0x1p63);
    return reading->is_damaged ? 0 : json_object_get_uint64(value);
}

/* From seconds to nanoseconds. A double holds the microseconds that were written, and no more. */
static uint64_t time_in(struct json_reading *reading, struct json_object *object, const char *key)
{
    const double seconds = json_object_get_double(member(reading, object, key, json_type_double));

    reading->is_damaged |= !(seconds >= 0 && seconds < 0x1p33);
    return reading->is_damaged ? 0 : (uint64_t)(seconds * 1e6 + 0.5) * MICROSECOND;
}

static struct error *read_symbol(struct json_reading *reading, struct json_object *frame,
                                 struct symbol *symbol)
{
    *symbol = (struct symbol){0};
    TRY(keep_string(reading, frame, "name", &symbol->name));
    reading->is_damaged |= !symbol->name;
    if (!reading->recording->keeps_lines || reading->is_damaged)
        return NULL;
    TRY(keep_string(reading, frame, "file", &symbol->file));
    symbol->line = (uint32_t)number_in(reading, frame, "line");
    return recording_split_title(reading->recording, symbol);
}

static struct error *read_place(struct json_reading *reading, struct json_object *frame,
                                struct named_frame *named)
{
    const struct stack *stack = &reading->recording->stack;
    const char *key;

    named->has_offset = json_object_object_get(frame, "offset");
    named->offset = number_in(reading, frame, "offset");
    if (!named->module_name || !json_object_object_get(frame, "file_offset"))
        return NULL;
    TRY(keep_string(reading, frame, "build_id", &key));
    if (key && raw_key_parse(bytes_of_string(key), &(struct identity){0}, &(uint64_t){0}))
        named->file_key = key;
    named->frame = (struct frame){.kind = FRAME_FILE, .offset = number_in(reading, frame, "file_offset")};
    /* No call returns to the start of a function: a signal came there. */
    named->frame.after_call = stack->frames.count > stack->kernel_count && named->frame.offset &&
                              (named->offset || !named->has_offset);
    return recording_module(reading->recording, bytes_of_string(named->file_key ?: ""),
                            bytes_of_string(named->module_name), &named->frame.module);
}

static struct error *read_frame(struct json_reading *reading, struct json_object *frame)
{
    struct recording *recording = reading->recording;
    struct named_frame named = {.frame.kind = flag_in(reading, frame, "kernel") ? FRAME_KERNEL : FRAME_NAMED,
                                .is_named = !flag_in(reading, frame, "nameless")};
    const char *runtime = string_in(reading, frame, "runtime");
    struct raw_frame raw;

    TRY(read_symbol(reading, frame, &named.physical));
    if (reading->is_damaged)
        return NULL;
    if (flag_in(reading, frame, "inlined"))
        return recording_push_inlined(recording, named.physical);
    if (raw_frame_parse(bytes_of_string(named.physical.name), &raw)) {
        TRY(recording_module(recording, raw.key, raw.name, &named.frame.module));
        return recording_push_raw(recording, named.frame.module, raw.offset);
    }
    TRY(keep_string(reading, frame, "module", &named.module_name));
    TRY(read_place(reading, frame, &named));
    if (!named.is_named && named.file_key && !recording->keeps_nameless)
        return recording_push_raw(recording, named.frame.module, frame_lookup_offset(&named.frame));

    /* Older files do not say, but there a runtime's frame has no module, or the runtime for one. */
    named.runtime = runtime                 ? runtime_named(runtime)
                    : named.module_name     ? runtime_named(named.frame.module ? "" : named.module_name)
                    : named.physical.script ? runtime_of_source(named.physical.script)
                                            : runtime_of_title(named.physical.name);
    return recording_push_frame(recording, &named);
}

static void read_labels(struct json_reading *reading, struct json_object *labels)
{
    const struct json_object_iterator end = json_object_iter_end(labels);

    for (struct json_object_iterator at = json_object_iter_begin(labels); !json_object_iter_equal(&at, &end);
         json_object_iter_next(&at)) {
        const char *value = json_object_get_string(json_object_iter_peek_value(&at));

        if (value)
            label_set_add_builtin(&reading->recording->labels, json_object_iter_peek_name(&at),
                                  bytes_of_string(value));
    }
}

static struct error *read_frames(struct json_reading *reading, struct json_object *record)
{
    const struct json_object *frames = member(reading, record, "frames", json_type_array);

    for (size_t i = 0; i < length_of(frames) && !reading->is_damaged; i++)
        TRY(read_frame(reading, json_object_array_get_idx(frames, i)));
    if (flag_in(reading, record, "truncated"))
        reading->recording->stack.user_end = STACK_CUT_IN_RECORDING;
    return NULL;
}

static struct error *read_stack(struct json_reading *reading, struct json_object *record)
{
    struct json_object *labels = member(reading, record, "labels", json_type_object);
    struct json_object *links[MOST_LINKS], *link = record;
    size_t count = 0;

    if (labels)
        read_labels(reading, labels);
    while (count < MOST_LINKS &&
           (link = member(reading, link, count % 2 ? "waited" : "waker", json_type_object)))
        links[count++] = link;
    reading->is_damaged |= count && count % 2 == 0;
    while (count--) {
        const struct waker waker = {count % 2 ? NULL : string_in(reading, links[count], "name") ?: "",
                                    (uint32_t)number_in(reading, links[count], "pid"),
                                    (uint32_t)number_in(reading, links[count], "tid")};

        TRY(read_frames(reading, links[count]));
        TRY(recording_link_stack(reading->recording, waker));
    }
    return read_frames(reading, record);
}

/* Hands on each tick, and then whatever the timeline had no room for. */
static struct error *read_weights(struct json_reading *reading, struct json_object *record, bool only_checks)
{
    const struct json_object *timeline = member(reading, record, "timeline", json_type_array);
    struct weight rest = {.value = number_in(reading, record, "value"),
                          .events = number_in(reading, record, "events")};

    reading->is_damaged |= !json_object_object_get(record, "value");
    for (size_t i = 0; i < length_of(timeline); i++) {
        struct json_object *tick = json_object_array_get_idx(timeline, i);
        const uint64_t time = time_in(reading, tick, "time");
        const struct time_span span = {time, time + time_in(reading, tick, "duration")};
        const struct weight weight = {.value = number_in(reading, tick, "value"),
                                      .events = number_in(reading, tick, "events")};

        reading->is_damaged |= weight.value > rest.value || weight.events > rest.events;
        rest.value -= weight.value;
        rest.events -= weight.events;
        if (!only_checks)
            TRY(recording_add_stack(reading->recording, &weight, span));
    }
    if (only_checks || (timeline && !rest.value && !rest.events))
        return NULL;
    return recording_add_stack(reading->recording, &rest, (struct time_span){0});
}

static struct error *read_counted_stack(struct json_reading *reading, struct json_object *record)
{
    TRY(read_stack(reading, record));
    TRY(read_weights(reading, record, true));
    reading->awaits_totals |= !reading->is_damaged;
    return reading->is_damaged ? NULL : read_weights(reading, record, false);
}

static struct error *read_event(struct json_reading *reading, struct json_object *record)
{
    const uint64_t time = time_in(reading, record, "time");

    TRY(read_stack(reading, record));
    if (reading->is_damaged)
        return NULL;
    TRY(recording_set_type(reading->recording, &(struct sample_type){.events = "events"}));
    return recording_add_stack(reading->recording, &ONE_EVENT, (struct time_span){time, time});
}

static struct error *read_totals(struct json_reading *reading, struct json_object *record)
{
    struct recording *recording = reading->recording;
    const uint64_t start = time_in(reading, record, "start"), end = time_in(reading, record, "end"),
                   lost = number_in(reading, record, "lost"), period = number_in(reading, record, "period");
    const char *unit, *measure;

    TRY(keep_string(reading, record, "unit", &unit));
    TRY(keep_string(reading, record, "measure", &measure));
    if (!unit || end < start || reading->is_damaged) {
        reading->is_damaged = true;
        return NULL;
    }

    struct sample_type type = {.events = unit};
    if (period)
        type = (struct sample_type){.events = unit, .measure = "cpu", .unit = NANOSECONDS, .period = period};
    if (measure || !strcmp(unit, NANOSECONDS))
        type = (struct sample_type){
            .events = measure ? "samples" : "waits", .measure = measure ?: JSON_USUAL_MEASURE, .unit = unit};

    struct error *error = recording_set_type(recording, &type);
    recording->is_mixed |= error && reading->awaits_totals;
    reading->awaits_totals = false;
    TRY(error);
    recording_cover(recording, start, end - start);
    recording->lost += MIN(lost, INT64_MAX - recording->lost);
    return NULL;
}

static struct error *read_record(struct json_reading *reading, struct json_object *record)
{
    const char *type = string_in(reading, record, "type") ?: "";

    reading->is_damaged = false;
    if (!strcmp(type, "stack"))
        return read_counted_stack(reading, record);
    if (!strcmp(type, "totals"))
        return read_totals(reading, record);
    if (json_object_object_get(record, "probe"))
        return read_event(reading, record);
    reading->is_damaged = true;
    return NULL;
}

static void end_record(struct json_reading *reading, const char *problem)
{
    if (problem)
        text_lines_reject(&reading->lines, reading->record_line, problem);
    reading->accepted += !problem;
    reading->record_line = reading->record_size = 0;
    json_tokener_reset(reading->tokener);
    recording_drop_stack(reading->recording);
}

/* Skips what may stand between records, in a stream of them or in an array. */
static struct bytes skip_gap(struct bytes text)
{
    while (text.size && *text.data && (isspace(*text.data) || strchr("[]," BYTE_ORDER_MARK, *text.data)))
        text = bytes_after(text, 1);
    return text;
}

static struct error *parse_piece(struct json_reading *reading, struct bytes *line)
{
    const size_t size = MIN(line->size, PIECE_SIZE), before = reading->record_size;

    reading->record_size += size;
    TRY(memory_check_growth(before * PARSED_GROWTH, reading->record_size * PARSED_GROWTH));

    struct json_object *record = json_tokener_parse_ex(reading->tokener, (const char *)line->data, (int)size);
    if (json_tokener_get_error(reading->tokener) == json_tokener_continue) {
        *line = bytes_after(*line, size);
        return NULL;
    }
    *line = bytes_after(*line, record ? json_tokener_get_parse_end(reading->tokener) : line->size);

    struct error *error = record ? read_record(reading, record) : NULL;
    end_record(reading, !record               ? "it is not valid JSON"
                        : reading->is_damaged ? "it is JSON, but not a record as the tools write them"
                                              : NULL);
    json_object_put(record);
    return error;
}

static struct error *parse_line(struct json_reading *reading, struct bytes line)
{
    if (reading->record_line && bytes_start_with(line, RECORD_START))
        end_record(reading, "it is cut short");
    while (reading->record_line ? line.size : (line = skip_gap(line)).size) {
        reading->record_line = reading->record_line ?: reading->lines.number;
        if (!reading->record_size && *line.data != '{') {
            end_record(reading, "it is not JSON");
            break;
        }
        TRY(parse_piece(reading, &line));
    }
    return NULL;
}

/* A command's own output may come first. */
bool json_recognizes(struct bytes start)
{
    if (memchr(start.data, '\0', start.size))
        return false;
    for (bool is_first = true; start.size;) {
        const struct bytes gapless = skip_gap(start), line = text_take_line(&start);

        if (bytes_start_with(line, RECORD_START) || bytes_start_with(skip_gap(line), "\"type\": \"stack\"") ||
            (is_first && bytes_start_with(gapless, "{") &&
             bytes_start_with(skip_gap(bytes_after(gapless, 1)), "\"")))
            return true;
        is_first &= text_line_is_message(line);
    }
    return false;
}

struct error *json_read(FILE *file, struct text *text, struct recording *recording)
{
    SCOPED(json_reading)
    struct json_reading reading = {.recording = recording,
                                   .lines = {.file = file, .text = text},
                                   .tokener = json_tokener_new_ex(JSON_TOKENER_DEFAULT_DEPTH + MOST_LINKS)};
    struct bytes line;

    TRY_ALLOC(reading.tokener);
    do {
        TRY(text_lines_next(&reading.lines, &line));
        TRY(parse_line(&reading, line));
    } while (line.size);
    TRY(text_lines_finish(&reading.lines, reading.accepted, recording));
    if (reading.record_line)
        return error_new("it is cut short in the record on line %zu; copy it again", reading.record_line);
    return reading.awaits_totals
               ? error_new("it ends without its totals, which give the unit; it was cut short or filtered")
               : NULL;
}
