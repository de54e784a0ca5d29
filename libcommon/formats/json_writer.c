/* JSON Lines: a record for each stack, the largest first, and then one with the totals. */
#include <inttypes.h>

#include "formats/json.h"
#include "formats/writer.h"
#include "sample/summary_text.h"

static struct error *append_row(const struct report *report, const struct tally_row *row, struct text *line)
{
    text_append(line, "{\"type\":\"stack\"");
    json_labels(line, &(struct label_list){.items = (struct label *)row->labels, .count = row->label_count});
    TRY(json_stack(line, report->symbolizer, &row->stack));
    json_number(line, "value", row->weight.value);
    json_number(line, "events", row->weight.events);
    text_append(line, "}\n");
    return NULL;
}

static void append_causes(struct text *line, const struct summary *summary, const char *key,
                          enum outcome outcome)
{
    json_key(line, key);
    text_append(line, "{");
    for (struct account account = {0}; summary_next_account(summary, outcome, &account);)
        json_number(line, account.cause, account.amount);
    text_append(line, "}");
}

static void append_totals(const struct report *report, struct text *line)
{
    const struct summary *summary = report->summary;

    text_append(line, "{\"type\":\"totals\",\"tool\":");
    json_string(line, report->tool);
    json_key(line, "unit");
    json_string(line, summary->counts_time ? "nanoseconds" : summary->unit);
    json_time(line, "start", report->start);
    json_time(line, "end", report->end);
    json_number(line, "seen", summary->seen);
    json_number(line, "reported", summary->reported);
    json_number(line, "filtered", summary->filtered);
    json_number(line, "lost", summary_lost(summary));

    const uint64_t untimed = summary->missed[MISS_NO_STORAGE] + summary->missed[MISS_SWITCH];
    const uint64_t skipped =
        summary->skipped + summary->missed[MISS_BPF_BUSY] + summary->missed[MISS_THROTTLED];
    if (skipped)
        json_number(line, "skipped", skipped);
    if (untimed)
        json_number(line, "untimed", untimed);
    append_causes(line, summary, "losses", OUTCOME_LOST);
    append_causes(line, summary, "truncations", OUTCOME_TRUNCATED);
    append_causes(line, summary, "label_troubles", OUTCOME_LABELS);
    text_append(line, "}\n");
}

static int largest_first(const void *left, const void *right)
{
    const struct tally_row *a = left, *b = right;

    return COMPARE(b->weight.value, a->weight.value);
}

static struct error *write_json(const struct report *report, FILE *stream)
{
    AUTO_VECTOR VECTOR(struct tally_row) rows = {0};
    SCOPED(text) struct text line = {0};

    for (size_t i = 0; i < tally_row_count(report->tally); i++)
        TRY_ALLOC(VECTOR_PUSH(&rows, tally_row(report->tally, i)));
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

const struct writer json_writer = {
    .name = "json", .extensions = {".json", ".jsonl"}, .has_all_labels = true, .write = write_json};
