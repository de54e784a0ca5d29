/* bcc's multi-line layout: each stack leaf first, then whose it was and its count; the largest last. Events
 * that are printed one by one go in bcc's columns. */
#include <inttypes.h>

#include "formats/paragraphs.h"

static void add_labels(const struct aggregate_row *row, struct text *text)
{
    for (size_t i = 0; i < row->label_count; i++) {
        text_printf(text, "    %-16s ", "-");
        label_append(text, row->labels[i].key, row->labels[i].value);
        text_append(text, "\n");
    }
}

static void add_task(struct text *text, const char *role, const char *name, const char *id)
{
    text_printf(text, "    %-16s ", role);
    text_append_escaped(text, name);
    text_printf(text, " %s\n", id);
}

static void add_root(const struct report *report, const struct aggregate_row *row, struct text *text)
{
    const enum root_style style = report->style.root;

    if (style == ROOT_LABELS) {
        add_labels(row, text);
    } else if (style == ROOT_TARGET) {
        add_task(text, "target:", row->labels[0].value, row->labels[1].value);
    } else if (style != ROOT_HIDDEN && row->labels[0].value && row->labels[1].value) {
        text_printf(text, style == ROOT_DASHED ? "    %-16s " : "    %s", style == ROOT_DASHED ? "-" : "");
        text_append_escaped(text, row->labels[0].value);
        text_printf(text, style == ROOT_DASHED ? " (%s)\n" : " [%s]\n", row->labels[1].value);
    }
}

static struct error *add_stack(const struct report *report, const struct numbered_stack *stack,
                               const char *delimiter, struct text *text)
{
    TRY(frame_text_append_stack(text, report->symbolizer, stack->kernel, &report->style.frames));
    if (report->style.delimited && stack->user.count && stack->kernel.count)
        text_printf(text, "    %s\n", delimiter);
    return frame_text_append_stack(text, report->symbolizer, stack->user, &report->style.frames);
}

/* A waker's frames run from its name to its leaf, so that the two leaves meet. */
static struct error *add_link(const struct report *report, const struct numbered_link *link,
                              struct text *text)
{
    SCOPED(text) struct text lines = {0};
    char tid[12];

    if (!link->waker.name)
        return add_stack(report, &link->stack, "-", text);
    snprintf(tid, sizeof(tid), "%" PRIu32, link->waker.tid);
    text_append(&lines, "\n");
    TRY(add_stack(report, &link->stack, "-", &lines));
    add_task(&lines, "waker:", link->waker.name, tid);
    TRY_ALLOC(!lines.failed);
    lines.chars.count--; /* so that each newline comes before its line, and after it once they are reversed */
    text_append_reversed(text, text_bytes(&lines), '\n');
    text_printf(text, "    %-16s %s\n", LINK_MARK, LINK_MARK);
    return NULL;
}

static struct error *render_row(const struct report *report, const struct aggregate_row *row,
                                struct text *text)
{
    struct numbered_link links[MOST_LINKS];
    size_t count = 0;

    FOR_EACH_LINK (link, &row->stack)
        links[count++] = link;
    if (!count && report->style.root == ROOT_TARGET)
        links[count++] = (struct numbered_link){.waker.name = "[none]"};

    const char *delimiter = count ? "-" : "--";
    while (count--)
        TRY(add_link(report, &links[count], text));
    TRY(add_stack(report, &row->stack, delimiter, text));
    if (report->style.shows_wait && report->style.root != ROOT_LABELS)
        add_labels(&(struct aggregate_row){.labels = &row->labels[row->label_count - 1], .label_count = 1},
                   text);
    add_root(report, row, text);
    return NULL;
}

static int by_value(const void *left, const void *right)
{
    const struct paragraph *a = left, *b = right;

    return COMPARE(a->value, b->value) ?: paragraph_compare(a, b);
}

static struct error *write_text(const struct report *report, FILE *stream)
{
    SCOPED(paragraphs) struct paragraphs records = {0};

    TRY(paragraphs_render(&records, report, render_row));
    VECTOR_SORT(&records.list, by_value);
    fputc('\n', stream);
    if (report->heading)
        fprintf(stream, "%s\n", report->heading);
    VECTOR_FOR_EACH (record, &records.list) {
        paragraph_write(record, stream);
        fprintf(stream, "%s%" PRIu64 "\n\n", report->style.count_indent, record->value);
    }
    return NULL;
}

void text_format_append_column(struct text *text, const char *value, size_t width)
{
    static const char spaces[] = "                ";
    const size_t end = text->chars.count + width;

    text_append_escaped(text, value);
    while (text->chars.count < end && !text->failed)
        text_append_bytes(text, spaces, MIN(end - text->chars.count, sizeof(spaces) - 1));
    text_append(text, " ");
}

static size_t time_width(const struct event_style *style)
{
    return style->since_epoch ? 17 : 8;
}

void text_format_append_titles(const struct event_style *style, bool has_messages, struct text *text)
{
    if (style->time)
        text_format_append_column(text, "TIME", time_width(style));
    if (style->cpu)
        text_format_append_column(text, "CPU", 3);
    text_printf(text, "%-7s %-7s %-15s %-16s %s\n", "PID", "TID", "COMM", "FUNC", has_messages ? "-" : "");
}

void text_format_append_time(const struct event *event, const struct event_style *style, struct text *text)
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
    text_format_append_column(text, value, time_width(style));
}

static struct error *append_event(const struct event *event, const struct event_style *style,
                                  struct text *text)
{
    const struct event_header *header = event->sample->labels.header;
    const struct frame_style frames = {
        .indent = "        ",
        .address = style->addresses ? ADDRESS_RIGHT : ADDRESS_NONE,
        .offset = true,
        .module = true,
        .cache = event->frame_texts,
    };

    if (style->time)
        text_format_append_time(event, style, text);
    if (style->cpu)
        text_printf(text, "%-3" PRIu32 " ", header->cpu);
    text_printf(text, "%-7" PRIu32 " %-7" PRIu32 " ", header->pid, header->tid);
    text_format_append_column(text, header->thread_name, 15);
    text_format_append_column(text, event->sample->function ?: "", 16);
    VECTOR_FOR_EACH (label, event->labels) {
        label_append(text, label->key, label->value);
        text_append(text, " ");
    }
    text_append(text, event->sample->message ?: "");
    text_append(text, "\n");
    if (event->stack) {
        TRY(frame_text_append_stack(text, event->symbolizer, event->stack->kernel, &frames));
        TRY(frame_text_append_stack(text, event->symbolizer, event->stack->user, &frames));
        text_append(text, "\n");
    }
    return NULL;
}

const struct format text_format = {
    .name = "text",
    .takes_header = true,
    .write = write_text,
    .append_event = append_event,
};
