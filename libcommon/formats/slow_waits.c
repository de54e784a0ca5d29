#include "formats/slow_waits.h"

#include <inttypes.h>

#include "base/json_text.h"

enum {
    CAUSES_IN_TEXT = 10,
    CAUSES_IN_JSON = 1000,
};

void slow_waits_deinit(struct slow_waits *waits)
{
    cause_totals_deinit(&waits->totals);
}

void slow_waits_append_titles(const struct slow_waits *waits, struct text *text)
{
    text_printf(text, "%-8s %-16s %-6s %14s ", "TIME", "COMM", "TID", "LAT(us)");
    if (waits->shows_previous)
        text_printf(text, "%-16s %-6s ", "PREV COMM", "PREV TID");
    text_append(text, "CAUSE\n");
}

/* `id` is the task's tid or pid. */
static void append_cause(const struct wait_cause *cause, uint32_t id, struct text *text)
{
    text_append_escaped(text, cause->kind == CAUSE_TASK ? cause->name : cause_kind_name(cause->kind));
    if (cause->kind == CAUSE_TASK)
        text_printf(text, " (%" PRIu32 ")", id);
}

static struct error *append_row(const struct slow_waits *waits, const struct event *event,
                                const struct event_style *style, struct text *text)
{
    const struct frame_style frames = {.indent = "        ", .offset = true, .module = true};
    const struct event_header *header = event->sample->labels.header;
    const struct wait_cause *cause = waits->causes.items;

    text_format_append_time(event, style, text);
    text_format_append_column(text, header->thread_name, 16);
    text_printf(text, "%-6" PRIu32 " %14" PRIu64 " ", header->tid, to_microseconds(waits->wait.length));
    if (waits->shows_previous) {
        text_format_append_column(text, waits->wait.previous.name, 16);
        text_printf(text, "%-6" PRIu32 "   ", waits->wait.previous.tid);
    }
    append_cause(cause, cause->tid, text);
    VECTOR_FOR_EACH (label, event->labels) {
        text_append(text, " ");
        label_append(text, label->key, label->value);
    }
    text_append(text, "\n");
    if (event->stack) {
        TRY(frame_text_append_stack(text, event->symbolizer, event->stack->user, &frames));
        text_append(text, "\n");
    }
    return NULL;
}

static void append_json_causes(const struct wait_cause *causes, size_t count, struct text *line)
{
    json_key(line, "causes");
    text_append(line, "[");
    for (const struct wait_cause *cause = causes; cause != causes + count; cause++) {
        json_separate(line);
        text_printf(line, "{\"kind\":\"%s\"", cause_kind_name(cause->kind));
        if (cause->kind == CAUSE_TASK) {
            json_key(line, "thread_name");
            json_string(line, cause->name);
            json_number(line, "pid", cause->pid);
        }
        if (cause->tid)
            json_number(line, "tid", cause->tid);
        json_number(line, "us", to_microseconds(cause->time));
        text_append(line, "}");
    }
    text_append(line, "]");
}

static struct error *append_record(const struct slow_waits *waits, const struct event *event,
                                   const struct event_style *style, struct text *line)
{
    json_format_begin_event(event, style, line);
    text_append(line, ",\"type\":\"wait\"");
    json_number(line, "us", to_microseconds(waits->wait.length));
    append_json_causes(waits->causes.items, waits->causes.count, line);
    json_key(line, "previous_name");
    json_string(line, waits->wait.previous.name);
    json_number(line, "previous_tid", waits->wait.previous.tid);
    return json_format_end_event(event, line);
}

static struct error *append_event(void *context, const struct event *event, const struct event_style *style,
                                  struct text *text)
{
    struct slow_waits *waits = context;

    histogram_add(&waits->lengths, to_microseconds(waits->wait.length));
    TRY_ALLOC(cause_totals_add(&waits->totals, &waits->causes));
    return (waits->is_json ? append_record : append_row)(waits, event, style, text);
}

static void append_shares(const struct cause_list *causes, struct text *text)
{
    uint64_t total = 0;

    VECTOR_FOR_EACH (cause, causes)
        total += cause->time;
    text_printf(text, "\n%6s %14s %s\n", "SHARE", "TIME(us)", "CAUSE");
    VECTOR_FOR_EACH (cause, causes) {
        text_printf(text, "%5.1f%% %14" PRIu64 " ", 100.0 * (double)cause->time / (double)MAX(total, 1),
                    to_microseconds(cause->time));
        append_cause(cause, cause->pid, text);
        text_append(text, "\n");
    }
}

static struct error *append_summary(void *context, const struct accounts *accounts, struct text *text)
{
    const struct slow_waits *waits = context;
    AUTO_VECTOR struct cause_list causes = {0};

    TRY_ALLOC(cause_totals_list(&waits->totals, waits->is_json ? CAUSES_IN_JSON : CAUSES_IN_TEXT, &causes));
    if (waits->is_json) {
        text_append(text, "{\"type\":\"summary\",\"unit\":\"us\"");
        histogram_append_json(&waits->lengths, text);
        append_json_causes(causes.items, causes.count, text);
        json_number(text, "filtered", accounts->filtered);
        json_number(text, "lost", accounts_lost(accounts));
        text_append(text, "}\n");
    } else if (causes.count) {
        text_append(text, "\n");
        histogram_append_rows(&waits->lengths, "usecs", text);
        text_append(text, "\n");
        histogram_append_percentiles(&waits->lengths, "usecs", text);
        append_shares(&causes, text);
    }
    return NULL;
}

struct event_printer slow_waits_printer(struct slow_waits *waits)
{
    return (struct event_printer){waits, append_event, append_summary};
}
