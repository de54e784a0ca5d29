#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "formats/event_writer.h"
#include "formats/frame_text.h"

/* A long value is not cut. */
static void add_column(struct text *text, const char *value, size_t width)
{
    const size_t end = text->chars.count + width;

    text_append_escaped(text, value);
    do
        text_append(text, " ");
    while (text->chars.count <= end && !text->failed);
}

static size_t time_width(const struct event_style *style)
{
    return style->since_epoch ? 17 : 8;
}

void event_text_header(const struct event_style *style, struct text *text)
{
    if (style->time)
        add_column(text, "TIME", time_width(style));
    if (style->cpu)
        add_column(text, "CPU", 3);
    text_printf(text, "%-7s %-7s %-15s %-16s %s\n", "PID", "TID", "COMM", "FUNC",
                style->has_messages ? "-" : "");
}

static void add_time(const struct event *event, const struct event_style *style, struct text *text)
{
    const uint64_t unix_time = style->unix_start + event->time,
                   time = style->since_epoch ? unix_time : event->time;
    char value[32] = "";
    struct tm local;

    if (style->time == TIME_IN_SECONDS)
        snprintf(value, sizeof(value), "%" PRIu64 ".%06" PRIu64, time / SECOND, time % SECOND / MICROSECOND);
    else if (localtime_r(&(time_t){(time_t)(unix_time / SECOND)}, &local))
        strftime(value, sizeof(value), "%T", &local);
    value[time_width(style)] = '\0';
    add_column(text, value, time_width(style));
}

struct error *event_text(const struct event *event, const struct event_style *style,
                         struct symbolizer *symbolizer, struct text *text)
{
    const struct frame_style frames = {
        .indent = "        ",
        .address = style->addresses ? ADDRESS_RIGHT : ADDRESS_NONE,
        .offset = true,
        .module = true,
    };

    if (style->time)
        add_time(event, style, text);
    if (style->cpu)
        text_printf(text, "%-3" PRIu32 " ", event->header->cpu);
    text_printf(text, "%-7" PRIu32 " %-7" PRIu32 " ", event->header->pid, event->header->tid);
    add_column(text, event->header->thread_name, 15);
    add_column(text, event->probe->spec.title, 16);
    VECTOR_FOR_EACH (label, event->labels) {
        label_append(text, label->key, label->value);
        text_append(text, " ");
    }
    text_append(text, event->message);
    text_append(text, "\n");
    if (event->stack) {
        TRY(frame_text_append_stack(text, symbolizer, event->stack->kernel, &frames));
        TRY(frame_text_append_stack(text, symbolizer, event->stack->user, &frames));
        text_append(text, "\n");
    }
    return NULL;
}
