/* JSON Lines: a record for each stack, the largest first, and then one with the totals. */
#include <inttypes.h>

#include "formats/format.h"
#include "formats/json.h"
#include "sample/accounts_text.h"

static struct error *append_row(const struct report *report, const struct aggregate_row *row,
                                struct text *line)
{
    text_append(line, "{\"type\":\"stack\"");
    json_labels(line, &(struct label_list){.items = (struct label *)row->labels, .count = row->label_count});
    TRY(json_stack(line, report->symbolizer, &row->stack));
    json_number(line, "value", row->weight.value);
    json_number(line, "events", row->weight.events);
    text_append(line, "}\n");
    return NULL;
}

static void append_causes(struct text *line, const struct accounts *accounts, const char *key,
                          enum outcome outcome)
{
    json_key(line, key);
    text_append(line, "{");
    for (struct account account = {0}; accounts_next_account(accounts, outcome, &account);)
        json_number(line, account.cause, account.amount);
    text_append(line, "}");
}

static void append_totals(const struct report *report, struct text *line)
{
    const struct accounts *accounts = report->accounts;

    text_append(line, "{\"type\":\"totals\",\"tool\":");
    json_string(line, report->tool);
    json_key(line, "unit");
    json_string(line, accounts->counts_time ? "nanoseconds" : accounts->unit);
    json_time(line, "start", report->start);
    json_time(line, "end", report->end);
    json_number(line, "seen", accounts->seen);
    json_number(line, "reported", accounts->reported);
    json_number(line, "filtered", accounts->filtered);
    json_number(line, "lost", accounts_lost(accounts));

    const uint64_t untimed = accounts->missed[MISS_NO_STORAGE] + accounts->missed[MISS_SWITCH];
    const uint64_t skipped =
        accounts->skipped + accounts->missed[MISS_BPF_BUSY] + accounts->missed[MISS_THROTTLED];
    if (skipped)
        json_number(line, "skipped", skipped);
    if (untimed)
        json_number(line, "untimed", untimed);
    append_causes(line, accounts, "losses", OUTCOME_LOST);
    append_causes(line, accounts, "truncations", OUTCOME_TRUNCATED);
    append_causes(line, accounts, "label_troubles", OUTCOME_LABELS);
    text_append(line, "}\n");
}

static int largest_first(const void *left, const void *right)
{
    const struct aggregate_row *a = left, *b = right;

    return COMPARE(b->weight.value, a->weight.value);
}

static struct error *write_json(const struct report *report, FILE *stream)
{
    AUTO_VECTOR VECTOR(struct aggregate_row) rows = {0};
    SCOPED(text) struct text line = {0};

    for (size_t i = 0; i < aggregate_row_count(report->aggregate); i++)
        TRY_ALLOC(VECTOR_PUSH(&rows, aggregate_row(report->aggregate, i)));
    VECTOR_SORT(&rows, largest_first);
    for (size_t i = 0; i <= rows.count; i++) {
        text_clear(&line);
        if (i < rows.count)
            TRY(append_row(report, &rows.items[i], &line));
        else
            append_totals(report, &line);
        TRY_ALLOC(!line.failed);
        fputs(text_string(&line), stream);
    }
    return NULL;
}

const struct format json_format = {
    .name = "json", .extensions = {".json", ".jsonl"}, .has_all_labels = true, .write = write_json};
