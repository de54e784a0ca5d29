#include <inttypes.h>

#include "base/clock.h"
#include "formats/event_writer.h"
#include "formats/json.h"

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

struct error *event_json(const struct event *event, const struct event_style *style,
                         struct symbolizer *symbolizer, struct text *text)
{
    const struct event_header *header = event->header;
    const uint64_t time = style->unix_start + event->time;

    text_printf(
        text, "{\"time\":%" PRIu64 ".%06" PRIu64 ",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"cpu\":%" PRIu32,
        time / SECOND, time % SECOND / MICROSECOND, header->pid, header->tid, header->cpu);
    add_member(text, "comm", header->comm);
    add_member(text, "thread_name", header->thread_name);
    add_member(text, "probe", event->probe->text);
    add_member(text, "func", event->probe->spec.title);
    add_member(text, "message", event->message);
    add_values(text, event->values);
    json_labels(text, event->labels);
    if (event->stack)
        TRY(json_stack(text, symbolizer, event->stack));
    text_append(text, "}\n");
    return NULL;
}
