/* "root;outermost;...;leaf COUNT": the input of flamegraph.pl. */
#include <inttypes.h>

#include "base/file.h"
#include "formats/folded_reader.h"
#include "formats/paragraphs.h"

/* Returns where the new frame starts. */
static size_t begin_frame(struct text *line)
{
    if (line->chars.count)
        text_append(line, ";");
    return line->chars.count;
}

/* Makes harmless what a reader would take for the end of the frame, or for the first of two counts. */
static void end_frame(struct text *line, size_t start)
{
    if (line->failed)
        return;
    if (line->chars.count == start)
        text_append(line, "[unnamed]");

    char *frame = line->chars.items + start, *last_space = strrchr(frame, ' ');
    for (char *semicolon = frame; (semicolon = strchr(semicolon, ';'));)
        *semicolon = ':';
    if (last_space && !last_space[1 + strspn(last_space + 1, "0123456789.")])
        *last_space = '_';
}

static void add_symbol(struct text *line, const struct symbol *symbol, const char *annotation)
{
    const size_t start = begin_frame(line);
    const char *file = symbol->file ? path_base_name(symbol->file) : symbol->script;

    text_append_escaped(line, symbol->name);
    if (file) {
        text_append(line, " [");
        text_append_escaped(line, file);
        text_printf(line, symbol->file ? ":%u]" : "]", symbol->line);
    }
    text_append(line, annotation);
    end_frame(line, start);
}

static void add_frame(struct text *line, const char *name)
{
    add_symbol(line, &(struct symbol){.name = name}, "");
}

static void add_root(const struct report *report, const struct aggregate_row *row, struct text *line)
{
    if (report->style.root != ROOT_LABELS) {
        if (row->labels[0].value)
            add_frame(line, row->labels[0].value);
        return;
    }
    for (size_t i = 0; i < row->label_count; i++) {
        const size_t start = begin_frame(line);

        label_append(line, row->labels[i].key, row->labels[i].value);
        end_frame(line, start);
    }
}

static struct error *add_frames(const struct report *report, struct stack_part part, struct text *line)
{
    const bool annotate = report->style.annotations;

    if (part.end != STACK_WHOLE)
        add_frame(line, stack_end_mark(part.end));
    while (part.count-- > 0) {
        struct named_frame named;

        TRY(symbolizer_name_in_stack(report->symbolizer, part.frames, part.count, &named));
        if (named.is_verbatim) {
            begin_frame(line);
            text_append_escaped(line, named.physical.name);
            continue;
        }
        add_symbol(line, &named.physical, annotate && named.frame.kind == FRAME_KERNEL ? "_[k]" : "");
        for (size_t i = named.inlined_count; i-- > 0;)
            add_symbol(line, &named.inlined[i], annotate ? "_[i]" : "");
    }
    return NULL;
}

static struct error *add_stack(const struct report *report, const struct numbered_stack *stack,
                               struct text *line)
{
    TRY(add_frames(report, stack->user, line));
    if (report->style.delimited && stack->user.count && stack->kernel.count)
        add_frame(line, "-");
    return add_frames(report, stack->kernel, line);
}

/* A waker's frames run from its leaf to its name, so that the two leaves meet. */
static struct error *add_link(const struct report *report, const struct numbered_link *link,
                              struct text *line)
{
    SCOPED(text) struct text forwards = {0};

    add_frame(line, LINK_MARK);
    if (!link->waker.name)
        return add_stack(report, &link->stack, line);
    add_frame(&forwards, link->waker.name);
    TRY(add_stack(report, &link->stack, &forwards));
    TRY_ALLOC(!forwards.failed);
    begin_frame(line);
    text_append_reversed(line, text_bytes(&forwards), ';');
    return NULL;
}

static struct error *render_row(const struct report *report, const struct aggregate_row *row,
                                struct text *line)
{
    add_root(report, row, line);
    TRY(add_stack(report, &row->stack, line));
    if (!line->chars.count)
        add_frame(line, "[no frames]");
    FOR_EACH_LINK (link, &row->stack)
        TRY(add_link(report, &link, line));
    return NULL;
}

static int by_text(const void *a, const void *b)
{
    return paragraph_compare(a, b);
}

static struct error *write_folded(const struct report *report, FILE *stream)
{
    SCOPED(paragraphs) struct paragraphs lines = {0};

    TRY(paragraphs_render(&lines, report, render_row));
    VECTOR_SORT(&lines.list, by_text);
    VECTOR_FOR_EACH (line, &lines.list) {
        paragraph_write(line, stream);
        fprintf(stream, " %" PRIu64 "\n", line->value);
    }
    return NULL;
}

const struct format folded_format = {
    .name = "folded", .extensions = {".folded"}, .write = write_folded, .read = folded_read};
