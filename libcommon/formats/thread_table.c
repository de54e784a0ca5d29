/* A line for each thread: how long and how often it waited, and where most of all. The worst comes first. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/map.h"
#include "formats/format.h"
#include "sample/application_frame.h"

enum {
    KEY_NAME,
    KEY_TID,
    KEY_PID,
    KEY_COMM, /* these two only if it is wide */
    KEY_RUNTIME_THREAD,
};

enum {
    TOP_LEAF,
    APP_FRAME,
    RUNTIME_THREAD,
    TITLE,
    TEXT_COLUMNS,
};

#define WIDEST_COLUMN 48 /* a longer cell is not cut, and pushes the rest of its row aside */

struct thread {
    struct weight total;
    struct aggregate_row top;
    const char *runtime_name; /* of the top row, or else of any */
};

NAMED_VECTOR(threads, struct thread);

/* Rows of one thread may differ in the other labels. */
static uint64_t key_of(const struct label *labels)
{
    uint64_t key = 0;

    for (size_t i = 0; i <= KEY_PID; i++)
        key = hash_word(key ^ hash_bytes(labels[i].value, strlen(labels[i].value)));
    return key;
}

static struct error *sum_by_thread(const struct aggregate *aggregate, struct threads *threads)
{
    SCOPED(map) struct map by_labels = {0};
    const size_t rows = aggregate_row_count(aggregate);

    TRY_ALLOC(VECTOR_RESERVE(threads, rows)); /* so that none moves */
    for (size_t i = 0; i < rows; i++) {
        const struct aggregate_row row = aggregate_row(aggregate, i);
        struct thread *thread = map_get(&by_labels, key_of(row.labels));

        if (!thread) {
            thread = &threads->items[threads->count++];
            *thread = (struct thread){.top = row};
            TRY_ALLOC(map_put(&by_labels, key_of(row.labels), thread));
        }
        weight_add(&thread->total, &row.weight);
        if (row.weight.value > thread->top.weight.value)
            thread->top = row;
        if (row.label_count > KEY_RUNTIME_THREAD && row.labels[KEY_RUNTIME_THREAD].value &&
            (!thread->runtime_name || thread->top.labels == row.labels))
            thread->runtime_name = row.labels[KEY_RUNTIME_THREAD].value;
    }
    return NULL;
}

/* Every kernel stack ends in the scheduler, so the leaf that says something is the user's,
 * or the scheduler's caller. */
static struct error *append_leaf(const struct report *report, const struct numbered_stack *stack,
                                 struct text *line)
{
    const struct stack_part part = stack->user.count ? stack->user : stack->kernel;
    SCOPED(text) struct text title = {0};
    const char *name = "-";

    for (size_t i = 0; i < part.count; i++) {
        const struct named_frame *named;

        TRY(symbolizer_name(report->symbolizer, part.frames[i], &named));
        name = symbol_title(&named->physical, &title);
        if (stack->user.count || !is_scheduler_function(name))
            break;
    }
    text_append_escaped(line, name);
    return NULL;
}

static int worst_first(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;

    return COMPARE(b->total.value, a->total.value)
               ?: strcmp(a->top.labels[KEY_TID].value, b->top.labels[KEY_TID].value);
}

static struct error *append_wide_cells(const struct report *report, const struct thread *thread,
                                       struct text cells[TEXT_COLUMNS])
{
    const struct label *labels = thread->top.labels;
    const uint32_t pid = (uint32_t)strtoul(labels[KEY_PID].value, NULL, 10);
    SCOPED(text) struct text title = {0};
    const struct symbol *symbol;

    TRY(find_application_frame(report->symbolizer, thread->top.stack.user, &symbol));
    text_append_escaped(&cells[APP_FRAME], symbol ? symbol_title(symbol, &title) : "-");
    text_append_escaped(&cells[RUNTIME_THREAD], thread->runtime_name ?: "-");
    text_append_escaped(&cells[TITLE],
                        process_titles_find(report->titles, pid, labels[KEY_COMM].value) ?: "-");
    return NULL;
}

/* Writes the columns of text, and widens each that is too narrow. With no `stream`, only does the latter. */
static struct error *write_cells(const struct report *report, const struct thread *thread,
                                 int widths[TEXT_COLUMNS], FILE *stream)
{
    static const char *const titles[] = {"TOP_LEAF", "APP_FRAME", "RUNTIME_THREAD", "TITLE"};
    const size_t last = report->style.wide ? TITLE : TOP_LEAF;
    struct text cells[TEXT_COLUMNS] = {0};
    struct error *error = thread ? append_leaf(report, &thread->top.stack, &cells[TOP_LEAF]) : NULL;

    if (!error && thread && report->style.wide)
        error = append_wide_cells(report, thread, cells);
    for (size_t i = 0; i <= last; i++) {
        const char *cell = thread ? text_string(&cells[i]) : titles[i];

        widths[i] = MAX(widths[i], (int)MIN(strlen(cell), WIDEST_COLUMN));
        if (stream)
            fprintf(stream, i < last ? " %-*s" : " %*s\n", i < last ? widths[i] : 0, cell);
        text_deinit(&cells[i]);
    }
    return error;
}

static struct error *write_threads(const struct report *report, FILE *stream)
{
    AUTO_VECTOR struct threads threads = {0};
    SCOPED(text) struct text name = {0};
    int widths[TEXT_COLUMNS] = {0};

    TRY(sum_by_thread(report->aggregate, &threads));
    VECTOR_SORT(&threads, worst_first);
    VECTOR_FOR_EACH (thread, &threads)
        TRY(write_cells(report, thread, widths, NULL));
    if (report->heading)
        fprintf(stream, "\n%s", report->heading);
    fprintf(stream, "\n%-7s %-7s %-15s %11s %6s %8s %9s %9s %9s", "PID", "TID", "THREAD", "BLOCKED_US",
            "SHARE", "WAITS", "MEAN_US", "MIN_US", "MAX_US");
    TRY(write_cells(report, NULL, widths, stream));
    VECTOR_FOR_EACH (thread, &threads) {
        const struct weight *total = &thread->total;
        const struct label *labels = thread->top.labels;

        text_clear(&name);
        text_append_escaped(&name, labels[KEY_NAME].value);
        fprintf(
            stream, "%-7s %-7s %-15s %11" PRIu64 " %5.1f%% %8" PRIu64 " %9" PRIu64 " %9" PRIu64 " %9" PRIu64,
            labels[KEY_PID].value, labels[KEY_TID].value, text_string(&name), to_microseconds(total->value),
            100.0 * (double)total->value / (double)MAX(report->end - report->start, 1),
            (uint64_t)total->events, to_microseconds(total->value / MAX(total->events, 1)),
            to_microseconds(total->min ?: total->value), to_microseconds(total->max ?: total->value));
        TRY(write_cells(report, thread, widths, stream));
    }
    return NULL;
}

const struct format thread_format = {.name = "summary", .takes_header = true, .write = write_threads};
