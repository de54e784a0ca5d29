#include "formats/time_strip.h"

#include <inttypes.h>

#define BURST_FACTOR 2.0 /* times a function's mean rate, above which it is bursting */

enum {
    FEWEST_COLUMNS = 16,
    MOST_COLUMNS = 200,
    BURST_ERRORS = 2, /* how many standard errors of its count a burst must stand above that */
};

/* A stretch of time, and what one function had in it. */
struct burst {
    uint32_t function;
    struct time_span span;
    uint64_t value;
    uint64_t events;
};

struct function_state {
    uint64_t total;
    size_t visited_by; /* the number of a tick, so that recursion counts once */
    struct burst burst;
};

struct search {
    const struct call_tree *tree;
    struct function_state *functions;
    double length; /* of the report */
    size_t visits;
    struct burst best;
    double best_excess;
};

static void append_time(struct text *text, const struct report *report, uint64_t time)
{
    const uint64_t origin = report->origin ?: report->start;
    const uint64_t hundredths = (MAX(time, origin) - origin + 5 * MILLISECOND) / (10 * MILLISECOND);

    text_printf(text, "%" PRIu64 ".%02" PRIu64 "s", hundredths / 100, hundredths % 100);
}

/* Each column is a whole number of ticks, or some would be taller for holding one more. */
static void append_bars(const struct report *report, size_t columns, struct text *text)
{
    static const char bars[] = " .:-=+*#%@";
    const uint64_t first = report->start / TICK_LENGTH, ticks = (report->end - 1) / TICK_LENGTH - first + 1;
    const uint64_t step = (ticks + columns - 1) / columns;
    double heights[MOST_COLUMNS] = {0}, tallest = 1e-9;

    columns = (ticks + step - 1) / step;
    for (size_t i = 0; i < aggregate_tick_count(report->aggregate); i++) {
        const struct aggregate_tick tick = aggregate_tick(report->aggregate, i);
        const uint64_t count = tick.duration / TICK_LENGTH,
                       from = MAX(tick.time / TICK_LENGTH, first) - first;

        for (uint64_t column = from / step; column < columns && column * step < from + count; column++) {
            const uint64_t overlap = MIN(from + count, (column + 1) * step) - MAX(from, column * step);

            heights[column] += (double)tick.value * (double)overlap / (double)count;
            tallest = MAX(tallest, heights[column]);
        }
    }
    text_append(text, "|");
    for (size_t i = 0; i < columns; i++)
        text_append_bytes(
            text,
            &bars[heights[i] > 0 ? 1 + (size_t)(heights[i] / tallest * (double)(sizeof(bars) - 3) + 0.5) : 0],
            1);
    text_append(text, "|\n");

    SCOPED(text) struct text from = {0}, until = {0};
    append_time(&from, report, report->start);
    append_time(&until, report, report->end);
    text_printf(text, "%s %*s\n", text_string(&from),
                (int)(MAX(columns + 1, from.chars.count) - from.chars.count), text_string(&until));
}

static double excess_of(const struct search *search, const struct function_state *state, uint64_t until)
{
    return (double)state->burst.value -
           BURST_FACTOR * (double)state->total * (double)(until - state->burst.span.from) / search->length;
}

static void add_to_total(struct search *search, uint32_t function, const struct aggregate_tick *tick)
{
    search->functions[function].total += tick->value;
}

/* A step of Kadane's algorithm. Of functions that burst together, the innermost comes here first, and wins.
 */
static void add_to_burst(struct search *search, uint32_t function, const struct aggregate_tick *tick)
{
    struct function_state *state = &search->functions[function];
    struct burst *burst = &state->burst;

    if (!burst->span.until || excess_of(search, state, tick->time) <= 0)
        *burst = (struct burst){.function = function, .span.from = tick->time};
    burst->span.until = MAX(burst->span.until, tick->time + tick->duration);
    burst->value += tick->value;
    burst->events += tick->events;

    /* The standard error of a count is its square root. One long wait is no accident of sampling. */
    const double excess = excess_of(search, state, burst->span.until);
    if (excess > search->best_excess &&
        (excess * excess > BURST_ERRORS * BURST_ERRORS * (double)burst->events ||
         burst->value != burst->events)) {
        search->best = *burst;
        search->best_excess = excess;
    }
}

static void visit_functions(struct search *search, const struct tick_list *ticks,
                            void (*visit)(struct search *search, uint32_t function,
                                          const struct aggregate_tick *tick))
{
    const struct tree_node *nodes = search->tree->nodes.items;

    VECTOR_FOR_EACH (tick, ticks) {
        search->visits++;
        for (uint32_t node = search->tree->leaves[OWN_SIDE].items[tick->row]; node;
             node = nodes[node].parent) {
            struct function_state *state = &search->functions[nodes[node].function];

            if (state->visited_by != search->visits)
                visit(search, nodes[node].function, tick);
            state->visited_by = search->visits;
        }
    }
}

struct error *time_strip_append(const struct report *report, const struct call_tree *tree, size_t columns,
                                struct text *text)
{
    AUTO_FREE struct function_state *functions = calloc(tree->functions.count, sizeof(*functions));
    struct search search = {
        .tree = tree, .functions = functions, .length = (double)(report->end - report->start)};
    AUTO_VECTOR struct tick_list ticks = {0};

    if (report->end <= report->start)
        return NULL;
    TRY_ALLOC(functions && aggregate_list_ticks(report->aggregate, &ticks));
    VECTOR_SORT_BY(&ticks, time);
    visit_functions(&search, &ticks, add_to_total);
    visit_functions(&search, &ticks, add_to_burst);

    text_append(text, "\n");
    /* Where a column holds less than a few samples, each sample looks like a spike. */
    if (!sample_type_is_weighted(&report->accounts->type))
        columns = MIN(columns, tree->events[OWN_SIDE] / 2);
    append_bars(report, MIN(MAX(columns, FEWEST_COLUMNS), MOST_COLUMNS) - strlen("||"), text);
    if (search.best.value) {
        text_append(text, "The sharpest burst is --from ");
        append_time(text, report, search.best.span.from);
        text_append(text, " --to ");
        append_time(text, report, search.best.span.until);
        text_printf(text, ", in %s\n", tree->functions.items[search.best.function].name);
    }
    TRY_ALLOC(!text->failed);
    return NULL;
}
