/* A line for each thread: how long and how often it waited, and where most of all. The worst comes first. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/map.h"
#include "formats/format.h"

enum {
    KEY_NAME,
    KEY_TID,
    KEY_PID,
};

struct thread {
    struct weight total;
    struct aggregate_row top;
};

NAMED_VECTOR(threads, struct thread);

static struct error *sum_by_thread(const struct aggregate *aggregate, struct threads *threads)
{
    SCOPED(map) struct map by_labels = {0};
    const size_t rows = aggregate_row_count(aggregate);

    TRY_ALLOC(VECTOR_RESERVE(threads, rows)); /* so that none moves */
    for (size_t i = 0; i < rows; i++) {
        const struct aggregate_row row = aggregate_row(aggregate, i);
        struct thread *thread = map_get(&by_labels, (uintptr_t)row.labels);

        if (!thread) {
            thread = &threads->items[threads->count++];
            *thread = (struct thread){.top = row};
            TRY_ALLOC(map_put(&by_labels, (uintptr_t)row.labels, thread));
        }
        weight_add(&thread->total, &row.weight);
        if (row.weight.value > thread->top.weight.value)
            thread->top = row;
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
        if (stack->user.count || !(strstr(name, "schedule") || strstr(name, "finish_task_switch")))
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

static struct error *write_threads(const struct report *report, FILE *stream)
{
    AUTO_VECTOR struct threads threads = {0};
    SCOPED(text) struct text name = {0};
    SCOPED(text) struct text leaf = {0};

    TRY(sum_by_thread(report->aggregate, &threads));
    VECTOR_SORT(&threads, worst_first);
    fprintf(stream, "\n%-7s %-7s %-15s %11s %6s %8s %9s %9s %9s %s\n", "PID", "TID", "THREAD", "BLOCKED_US",
            "SHARE", "WAITS", "MEAN_US", "MIN_US", "MAX_US", "TOP_LEAF");
    VECTOR_FOR_EACH (thread, &threads) {
        const struct weight *total = &thread->total;
        const struct label *labels = thread->top.labels;

        text_clear(&name);
        text_clear(&leaf);
        text_append_escaped(&name, labels[KEY_NAME].value);
        TRY(append_leaf(report, &thread->top.stack, &leaf));
        fprintf(
            stream,
            "%-7s %-7s %-15s %11" PRIu64 " %5.1f%% %8" PRIu64 " %9" PRIu64 " %9" PRIu64 " %9" PRIu64 " %s\n",
            labels[KEY_PID].value, labels[KEY_TID].value, text_string(&name), to_microseconds(total->value),
            100.0 * (double)total->value / (double)MAX(report->end - report->start, 1),
            (uint64_t)total->events, to_microseconds(total->value / MAX(total->events, 1)),
            to_microseconds(total->min ?: total->value), to_microseconds(total->max ?: total->value),
            text_string(&leaf));
    }
    return NULL;
}

const struct format thread_format = {.name = "summary", .takes_header = true, .write = write_threads};
