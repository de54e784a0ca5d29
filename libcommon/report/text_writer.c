/* bcc's multi-line layout: each stack leaf first, then whose it was and its count; the largest last. */
#include <inttypes.h>

#include "report/frame_text.h"
#include "report/paragraphs.h"

static struct error *add_frames(const struct report *report, const uint32_t *ids, size_t count,
                                enum stack_end end, struct text *text)
{
    const struct frame_style style = {
        .indent = "    ",
        .address = report->style.addresses ? ADDRESS_PREFIXED : ADDRESS_NONE,
        .offset = true,
        .module = true,
    };

    for (size_t i = 0; i < count; i++) {
        const struct named_frame *named;

        TRY(symbolizer_name(report->symbolizer, ids[i], &named));
        frame_text_append(text, named, &style);
    }
    if (end != STACK_WHOLE)
        text_append(text, end == STACK_KERNEL_MISSED ? "    [Missed Kernel Stack]\n" : "    [truncated]\n");
    return NULL;
}

static void add_root(const struct report *report, const struct tally_row *row, struct text *text)
{
    if (report->style.default_root) {
        text_printf(text, "    %-16s ", "-");
        text_append_escaped(text, row->label_values[0]);
        text_printf(text, " (%s)\n", row->label_values[1]);
        return;
    }
    for (size_t i = 0; i < report->keys->count; i++) {
        text_printf(text, "    %-16s ", "-");
        text_append_escaped(text, report->keys->items[i]);
        text_append(text, "=");
        text_append_escaped(text, row->label_values[i] ?: "(none)");
        text_append(text, "\n");
    }
}

static struct error *render_row(const struct report *report, const struct tally_row *row, struct text *text)
{
    const size_t user_count = row->frame_count - row->kernel_count;

    TRY(add_frames(report, row->frames, row->kernel_count, row->kernel_end, text));
    if (report->style.delimited && user_count && row->kernel_count)
        text_append(text, "    --\n");
    TRY(add_frames(report, row->frames + row->kernel_count, user_count, row->user_end, text));
    add_root(report, row, text);
    return NULL;
}

static int by_value(const void *left, const void *right)
{
    const struct paragraph *a = left, *b = right;

    return COMPARE(a->value, b->value) ?: strcmp(a->text, b->text);
}

static struct error *write_text(const struct report *report, FILE *stream)
{
    SCOPED(paragraphs) struct paragraphs records = {0};

    TRY(paragraphs_render(&records, report, render_row));
    VECTOR_SORT(&records.list, by_value);
    fputc('\n', stream);
    VECTOR_FOR_EACH (record, &records.list)
        fprintf(stream, "%s        %" PRIu64 "\n\n", record->text, record->value);
    return NULL;
}

const struct writer text_writer = {.name = "text", .takes_header = true, .write = write_text};
