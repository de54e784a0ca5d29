/* Each stack once, under the threads that have it. The largest group comes last. */
#include <inttypes.h>

#include "formats/paragraphs.h"

static const char *label_of(const struct aggregate_row *row, const char *key)
{
    for (size_t i = 0; i < row->label_count; i++)
        if (!strcmp(row->labels[i].key, key))
            return row->labels[i].value;
    return NULL;
}

/* A row, and the paragraph that it reads as. */
struct member {
    struct aggregate_row row;
    const struct paragraph *group;
};

static struct error *render(const struct report *report, const struct aggregate_row *row, struct text *text)
{
    label_append(text, WAIT_KEY, label_of(row, WAIT_KEY));
    text_append(text, "\n");
    TRY(frame_text_append_stack(text, report->symbolizer, row->stack.kernel, &report->style.frames));
    if (report->style.delimited && row->stack.user.count && row->stack.kernel.count)
        text_append(text, "    --\n");
    return frame_text_append_stack(text, report->symbolizer, row->stack.user, &report->style.frames);
}

static int by_group_and_tid(const void *left, const void *right)
{
    const struct member *a = left, *b = right;

    return COMPARE(a->group->value, b->group->value) ?: paragraph_compare(a->group, b->group) ?: strverscmp(label_of(&a->row, "tid"), label_of(&b->row, "tid"));
}

static void append_thread(const struct aggregate_row *row, struct text *line)
{
    text_printf(line, "    %-16s ", "-");
    text_append_escaped(line, label_of(row, RUNTIME_THREAD_KEY) ?: label_of(row, "thread_name"));
    text_printf(line, " (%s/%s)\n", label_of(row, "pid"), label_of(row, "tid"));
}

static struct error *write_dump(const struct report *report, FILE *stream)
{
    SCOPED(paragraphs) struct paragraphs groups = {0};
    AUTO_VECTOR VECTOR(struct member) members = {0};
    SCOPED(text) struct text text = {0};
    const size_t rows = aggregate_row_count(report->aggregate);

    TRY_ALLOC(VECTOR_RESERVE(&groups.list, rows + 1)); /* so that none moves */
    for (size_t i = 0; i < rows; i++) {
        const struct aggregate_row row = aggregate_row(report->aggregate, i);

        text_clear(&text);
        TRY(render(report, &row, &text));
        TRY(paragraphs_add(&groups, &text, row.weight.value));
        TRY_ALLOC(VECTOR_PUSH(&members, (struct member){row, paragraphs_find(&groups, &text)}));
    }
    VECTOR_SORT(&members, by_group_and_tid);

    const struct paragraph *group = NULL;
    VECTOR_FOR_EACH (member, &members) {
        if (member->group != group) {
            group = member->group;
            fprintf(stream, "\n%" PRIu64 " thread%s, ", group->value, group->value == 1 ? "" : "s");
            paragraph_write(group, stream);
        }
        text_clear(&text);
        append_thread(&member->row, &text);
        fputs(text_string(&text), stream);
    }
    return NULL;
}

const struct format dump_format = {.name = "text", .takes_header = true, .write = write_dump};
