/* bcc's multi-line layout: each stack leaf first, then whose it was and its count; the largest last. */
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

static void add_root(const struct report *report, const struct aggregate_row *row, struct text *text)
{
    const enum root_style style = report->style.root;

    if (style == ROOT_LABELS) {
        add_labels(row, text);
    } else if (style != ROOT_HIDDEN && row->labels[0].value && row->labels[1].value) {
        text_printf(text, style == ROOT_DASHED ? "    %-16s " : "    %s", style == ROOT_DASHED ? "-" : "");
        text_append_escaped(text, row->labels[0].value);
        text_printf(text, style == ROOT_DASHED ? " (%s)\n" : " [%s]\n", row->labels[1].value);
    }
}

static struct error *render_row(const struct report *report, const struct aggregate_row *row,
                                struct text *text)
{
    TRY(frame_text_append_stack(text, report->symbolizer, row->stack.kernel, &report->style.frames));
    if (report->style.delimited && row->stack.user.count && row->stack.kernel.count)
        text_append(text, "    --\n");
    TRY(frame_text_append_stack(text, report->symbolizer, row->stack.user, &report->style.frames));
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

const struct format text_format = {.name = "text", .takes_header = true, .write = write_text};
