/* JSON Lines: a record for each stack, the largest first, and then one with the totals; or one for each
 * event. */
#include <inttypes.h>

#include "base/json_text.h"
#include "formats/format.h"
#include "formats/json_reader.h"
#include "probe/message.h"
#include "sample/accounts_text.h"

static void json_labels(struct text *line, const struct label_list *labels)
{
    json_key(line, "labels");
    text_append(line, "{");
    VECTOR_FOR_EACH (label, labels) {
        json_key(line, label->key);
        json_string(line, label->value);
    }
    text_append(line, "}");
}

static void append_place(struct text *line, const struct named_frame *named)
{
    const struct frame *frame = &named->frame;

    if (named->has_offset)
        text_printf(line, ",\"offset\":%" PRIu64, named->offset);
    if (frame->kind != FRAME_FILE)
        return;
    if (named->file_key)
        text_printf(line, ",\"build_id\":\"%s\"", named->file_key);
    text_printf(line, ",\"file_offset\":%" PRIu64, frame->offset);
}

static void append_frame(struct text *line, const struct named_frame *named, const struct symbol *symbol)
{
    SCOPED(text) struct text title = {0};

    json_separate(line);
    text_append(line, "{\"name\":");
    json_string(line, symbol_title(symbol, &title));
    json_key(line, "module");
    json_string(line, named->module_name);
    text_append(line, named->is_named ? "" : ",\"nameless\":true");
    text_append(line, named->frame.kind == FRAME_KERNEL ? ",\"kernel\":true" : "");
    if (named->runtime)
        text_printf(line, ",\"runtime\":\"%s\"", frame_kind_name(named));
    if (symbol == &named->physical)
        append_place(line, named);
    else
        text_append(line, ",\"inlined\":true");
    /* A string, since many readers keep only 53 bits of a number. */
    if (named->frame.address)
        text_printf(line, ",\"address\":\"0x%" PRIx64 "\"", named->frame.address);
    if (symbol->file) {
        json_key(line, "file");
        json_string(line, symbol->file);
        text_printf(line, ",\"line\":%" PRIu32, symbol->line);
    }
    text_append(line, "}");
}

static struct error *append_frames(struct text *line, struct symbolizer *symbolizer, struct stack_part part)
{
    for (size_t i = 0; i < part.count; i++) {
        struct named_frame named;

        TRY(symbolizer_name_in_stack(symbolizer, part.frames, i, &named));
        for (size_t depth = 0; depth < named.inlined_count; depth++)
            append_frame(line, &named, &named.inlined[depth]);
        append_frame(line, &named, &named.physical);
    }
    return NULL;
}

/* Appends the members "frames", innermost first, and "truncated". */
static struct error *json_stack(struct text *line, struct symbolizer *symbolizer,
                                const struct numbered_stack *stack)
{
    json_key(line, "frames");
    text_append(line, "[");
    TRY(append_frames(line, symbolizer, stack->kernel));
    TRY(append_frames(line, symbolizer, stack->user));
    text_printf(line, "],\"truncated\":%s", stack->user.end || stack->kernel.end ? "true" : "false");
    return NULL;
}

/* Appends the member "waker", which may hold a "waited" with a waker of its own, and so on. */
static struct error *json_chain(struct text *line, struct symbolizer *symbolizer,
                                const struct numbered_stack *stack)
{
    FOR_EACH_LINK (link, stack) {
        json_key(line, link.waker.name ? "waker" : "waited");
        text_append(line, "{");
        if (link.waker.name) {
            json_key(line, "name");
            json_string(line, link.waker.name);
            json_number(line, "pid", link.waker.pid);
            json_number(line, "tid", link.waker.tid);
        }
        TRY(json_stack(line, symbolizer, &link.stack));
    }
    FOR_EACH_LINK (link, stack)
        text_append(line, "}");
    return NULL;
}

struct stack_record {
    struct aggregate_row row;
    size_t first_tick;
    size_t tick_count;
};

static void append_timeline(struct text *line, const struct aggregate_tick *ticks, size_t count)
{
    json_key(line, "timeline");
    text_append(line, "[");
    for (const struct aggregate_tick *tick = ticks; tick < ticks + count; tick++) {
        json_separate(line);
        text_append(line, "{");
        json_time(line, "time", tick->time);
        json_time(line, "duration", tick->duration);
        json_number(line, "value", tick->value);
        json_number(line, "events", tick->events);
        text_append(line, "}");
    }
    text_append(line, "]");
}

static struct error *append_row(const struct report *report, const struct stack_record *record,
                                const struct tick_list *ticks, struct text *line)
{
    const struct aggregate_row *row = &record->row;

    text_append(line, "{\"type\":\"stack\"");
    json_labels(line, &(struct label_list){.items = (struct label *)row->labels, .count = row->label_count});
    TRY(json_stack(line, report->symbolizer, &row->stack));
    TRY(json_chain(line, report->symbolizer, &row->stack));
    json_number(line, "value", row->weight.value);
    json_number(line, "events", row->weight.events);
    if (ticks->count)
        append_timeline(line, ticks->items + record->first_tick, record->tick_count);
    text_append(line, "}\n");
    return NULL;
}

static void append_causes(struct text *line, const struct accounts *accounts, const char *key,
                          enum outcome outcome)
{
    json_key(line, key);
    text_append(line, "{");
    for (struct account account = {0}; accounts_next_account(accounts, outcome, &account);)
        json_number(line, account.cause, account.amount);
    text_append(line, "}");
}

/* Counters of one name are declared next to each other. */
static void append_unseen(struct text *line, const struct accounts *accounts)
{
    const struct tool_counter *counters = accounts->type.counters;
    uint64_t sum = 0;

    for (size_t i = 0; i < MAX_TOOL_COUNTERS; i++) {
        if (!counters[i].name)
            continue;
        sum += counters[i].kind == COUNTS_UNSEEN ? accounts->counted[i] : 0;
        if (sum &&
            (i + 1 == MAX_TOOL_COUNTERS || strcmp(counters[i].name, counters[i + 1].name ?: "") != 0)) {
            json_number(line, counters[i].name, sum);
            sum = 0;
        }
    }
}

static void append_totals(const struct report *report, struct text *line)
{
    const struct accounts *accounts = report->accounts;

    text_append(line, "{\"type\":\"totals\",\"tool\":");
    json_string(line, report->tool);
    json_key(line, "unit");
    json_string(line, sample_type_is_weighted(&accounts->type) ? accounts->type.unit : accounts->type.events);
    if (sample_type_is_weighted(&accounts->type) && strcmp(accounts->type.measure, JSON_USUAL_MEASURE) != 0) {
        json_key(line, "measure");
        json_string(line, accounts->type.measure);
    }
    if (accounts->type.period)
        json_number(line, "period", accounts->type.period);
    json_time(line, "start", report->start);
    json_time(line, "end", report->end);
    json_number(line, "seen", accounts->seen);
    json_number(line, "reported", accounts->reported);
    json_number(line, "filtered", accounts->filtered);
    json_number(line, "lost", accounts_lost(accounts));
    if (aggregate_off_timeline(report->aggregate))
        json_number(line, "off_timeline", aggregate_off_timeline(report->aggregate));
    append_unseen(line, accounts);
    append_causes(line, accounts, "losses", OUTCOME_LOST);
    append_causes(line, accounts, "truncations", OUTCOME_TRUNCATED);
    append_causes(line, accounts, "label_troubles", OUTCOME_LABELS);
    text_append(line, "}\n");
}

static int largest_first(const void *left, const void *right)
{
    const struct stack_record *a = left, *b = right;

    return COMPARE(b->row.weight.value, a->row.weight.value);
}

static struct error *write_json(const struct report *report, FILE *stream)
{
    AUTO_VECTOR VECTOR(struct stack_record) rows = {0};
    AUTO_VECTOR struct tick_list ticks = {0};
    SCOPED(text) struct text line = {0};

    TRY_ALLOC(aggregate_list_ticks(report->aggregate, &ticks));
    for (size_t i = 0, next = 0; i < aggregate_row_count(report->aggregate); i++) {
        const size_t first = next;

        while (next < ticks.count && ticks.items[next].row == i)
            next++;
        TRY_ALLOC(VECTOR_PUSH(
            &rows, (struct stack_record){aggregate_row(report->aggregate, i), first, next - first}));
    }
    VECTOR_SORT(&rows, largest_first);
    for (size_t i = 0; i <= rows.count; i++) {
        text_clear(&line);
        if (i < rows.count)
            TRY(append_row(report, &rows.items[i], &ticks, &line));
        else
            append_totals(report, &line);
        TRY_ALLOC(!line.failed);
        fputs(text_string(&line), stream);
    }
    return NULL;
}

static void add_member(struct text *line, const char *key, const char *value)
{
    json_key(line, key);
    json_string(line, value);
}

static void add_values(struct text *line, const struct message_values *values)
{
    json_key(line, "values");
    text_append(line, "[");
    for (const struct message_value *value = values->items; value < values->items + values->count; value++) {
        json_separate(line);
        if (value->kind == VALUE_INTEGER)
            text_printf(line, "%s%" PRIu64, value->is_negative ? "-" : "", value->magnitude);
        else
            json_string(line,
                        value->kind == VALUE_STRING ? text_string(&values->strings) + value->string : NULL);
    }
    text_append(line, "]");
}

void json_format_begin_event(const struct event *event, const struct event_style *style, struct text *text)
{
    const struct event_header *header = event->sample->labels.header;
    const uint64_t time = style->unix_start + event->time;

    text_printf(
        text, "{\"time\":%" PRIu64 ".%06" PRIu64 ",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"cpu\":%" PRIu32,
        time / SECOND, time % SECOND / MICROSECOND, header->pid, header->tid, header->cpu);
    add_member(text, "comm", header->comm);
    add_member(text, "thread_name", header->thread_name);
}

struct error *json_format_end_event(const struct event *event, struct text *text)
{
    json_labels(text, event->labels);
    if (event->stack)
        TRY(json_stack(text, event->symbolizer, event->stack));
    text_append(text, "}\n");
    return NULL;
}

static struct error *append_event(const struct event *event, const struct event_style *style,
                                  struct text *text)
{
    json_format_begin_event(event, style, text);
    add_member(text, "probe", event->sample->probe);
    add_member(text, "func", event->sample->function);
    add_member(text, "message", event->sample->message);
    add_values(text, event->sample->values ?: &(struct message_values){0});
    return json_format_end_event(event, text);
}

const struct format json_format = {
    .name = "json",
    .extensions = {".json", ".jsonl"},
    .has_all_labels = true,
    .has_timeline = true,
    .write = write_json,
    .append_event = append_event,
    .recognizes = json_recognizes,
    .read = json_read,
};
