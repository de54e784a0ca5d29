#include "formats/html/profile_json.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json_text.h"
#include "formats/call_tree.h"
#include "runtimes/runtime.h"
#include "sample/accounts_text.h"

/* Appends a member that is an array of `count` numbers. `number` is an expression of the index `i`. */
#define APPEND_COLUMN(json, key, count, number)                                \
    do {                                                                       \
        open_member(json, key, "[");                                           \
        for (size_t i = 0; i < (count); i++)                                   \
            text_printf(json, "%s%" PRIu64, i ? "," : "", (uint64_t)(number)); \
        text_append(json, "]");                                                \
    } while (0)

static void open_member(struct text *json, const char *key, const char *bracket)
{
    json_key(json, key);
    text_append(json, bracket);
}

static void append_member(struct text *json, const char *key, const char *value)
{
    json_key(json, key);
    json_string(json, value);
}

static void append_strings(struct text *json, const char *const *strings, size_t count)
{
    json_separate(json);
    text_append(json, "[");
    for (size_t i = 0; i < count; i++) {
        json_separate(json);
        json_string(json, strings[i]);
    }
    text_append(json, "]");
}

static void append_tree(struct text *json, const struct call_tree *tree)
{
    const struct tree_node *nodes = tree->nodes.items;

    open_member(json, "runtimes", "[");
    for (enum runtime_id id = NO_RUNTIME + 1; id < RUNTIME_COUNT; id++) {
        json_separate(json);
        json_string(json, runtime_name(id));
    }
    text_append(json, "]");
    open_member(json, "functions", "[");
    VECTOR_FOR_EACH (function, &tree->functions)
        append_strings(
            json, (const char *[]){function->name, function->module, tree_function_kind_name(function)}, 3);
    text_append(json, "]");
    open_member(json, "nodes", "{");
    APPEND_COLUMN(json, "parents", tree->nodes.count, i - nodes[i].parent);
    APPEND_COLUMN(json, "frames", tree->nodes.count, 2 * (uint64_t)nodes[i].function + nodes[i].is_inlined);
    text_append(json, "}");
}

/* Numbers a row's labels among the `sets`, which are kept as JSON. */
static struct error *number_labels(struct aggregate_row row, struct interner *sets, uint32_t *id)
{
    SCOPED(text) struct text set = {0}, key = {0}, value = {0};

    for (size_t i = 0; i < row.label_count; i++) {
        if (!row.labels[i].value)
            continue;
        text_clear(&key);
        text_clear(&value);
        text_append_escaped(&key, row.labels[i].key);
        text_append_escaped(&value, row.labels[i].value);
        append_strings(&set, (const char *[]){text_string(&key), text_string(&value)}, 2);
        set.failed |= key.failed || value.failed;
    }
    TRY_ALLOC(!set.failed && interner_add(sets, text_string(&set), set.chars.count, id));
    return NULL;
}

static struct error *append_rows(struct text *json, const struct aggregate *aggregate, const uint32_t *leaves,
                                 struct interner *label_sets)
{
    const size_t count = aggregate_row_count(aggregate);
    AUTO_FREE uint32_t *labels = calloc(count + 1, sizeof(*labels));

    TRY_ALLOC(labels);
    for (size_t i = 0; i < count; i++)
        TRY(number_labels(aggregate_row(aggregate, i), label_sets, &labels[i]));
    open_member(json, "rows", "{");
    APPEND_COLUMN(json, "leaves", count, leaves[i]);
    APPEND_COLUMN(json, "labels", count, labels[i]);
    APPEND_COLUMN(json, "values", count, aggregate_row(aggregate, i).weight.value);
    APPEND_COLUMN(json, "events", count, aggregate_row(aggregate, i).weight.events);
    text_append(json, "}");
    return NULL;
}

static void append_facts(struct text *json, const struct report *report)
{
    const struct accounts *accounts = report->accounts;
    SCOPED(text) struct text summary = {0}, items = {0};

    accounts_describe(accounts, &summary);
    accounts_itemize(accounts, "", &items);
    json->failed |= summary.failed || items.failed;
    append_member(json, "tool", report->tool);
    append_member(json, "invocation", report->invocation);
    append_member(json, "host", report->host ? report->host->nodename : NULL);
    append_member(json, "kernel", report->host ? report->host->release : NULL);
    json_time(json, "start", report->start);
    json_time(json, "end", report->end);
    append_member(json, "unit",
                  sample_type_is_weighted(&accounts->type) ? accounts->type.unit : accounts->type.events);
    json_number(json, "seen", accounts->seen);
    json_number(json, "lost", accounts_lost(accounts));
    append_member(json, "summary", text_string(&summary));
    append_member(json, "accounts", text_string(&items));
}

/* A tick from just before the report's start is shown at the start. */
static void append_ticks(struct text *json, const struct report *report)
{
    const struct aggregate *aggregate = report->aggregate;
    const size_t count = aggregate_tick_count(aggregate);
    uint64_t start = report->start ? report->start - report->start % TICK_LENGTH : UINT64_MAX;

    for (size_t i = 0; !report->start && i < count; i++)
        start = MIN(start, aggregate_tick(aggregate, i).time);
    open_member(json, "ticks", "{");
    APPEND_COLUMN(json, "rows", count, aggregate_tick(aggregate, i).row);
    APPEND_COLUMN(json, "times", count,
                  (MAX(aggregate_tick(aggregate, i).time, start) - start) / MILLISECOND);
    APPEND_COLUMN(json, "durations", count, aggregate_tick(aggregate, i).duration / MILLISECOND);
    APPEND_COLUMN(json, "values", count, aggregate_tick(aggregate, i).value);
    text_append(json, "}");
}

struct error *profile_json_append(const struct report *report, struct text *json)
{
    const struct report *const sides[SIDE_COUNT] = {[OWN_SIDE] = report, [BASE_SIDE] = report->base};
    SCOPED(call_tree) struct call_tree tree = {0};
    SCOPED(interner) struct interner label_sets = {0};

    TRY(call_tree_build(&tree, report, false));
    text_append(json, "{");
    append_member(json, "version", WHOLESTACK_VERSION);
    append_tree(json, &tree);
    append_ticks(json, report);
    open_member(json, "runs", "[");
    for (enum side side = 0; side < SIDE_COUNT && sides[side]; side++) {
        text_append(json, side ? ",{" : "{");
        append_facts(json, sides[side]);
        TRY(append_rows(json, sides[side]->aggregate, tree.leaves[side].items, &label_sets));
        text_append(json, "}");
    }
    text_append(json, "]");
    open_member(json, "labelSets", "[");
    VECTOR_FOR_EACH (set, &label_sets.entries) {
        json_separate(json);
        text_printf(json, "[%s]", (const char *)set->bytes);
    }
    text_append(json, "]}");
    TRY_ALLOC(!json->failed);
    return NULL;
}
