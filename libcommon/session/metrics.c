#include "session/metrics.h"

#include <ctype.h>

#include "base/file.h"
#include "formats/output.h"
#include "sample/accounts_text.h"

#define PREFIX "wholestack_"

struct metrics metrics_for(const char *tool, const char *path, const struct sample_type *type)
{
    struct metrics metrics = {.type = type};

    /* The collector refuses a series that two files have. */
    text_printf(&metrics.labels, "tool=\"%s\",file=\"", tool);
    for (const char *name = path_base_name(path); *name; name++)
        text_printf(&metrics.labels, isalnum((unsigned char)*name) || strchr("._-@", *name) ? "%c" : "%%%02X",
                    (unsigned char)*name);
    text_append(&metrics.labels, "\"");
    return metrics;
}

void metrics_deinit(struct metrics *metrics)
{
    text_deinit(&metrics->text);
    text_deinit(&metrics->labels);
}

static void begin_family(struct metrics *metrics, const char *name, const char *help)
{
    text_printf(&metrics->text, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name,
                path_ends_with(name, "_total") ? "counter" : "gauge");
}

void metrics_add(struct metrics *metrics, const char *name, const char *help, double value)
{
    begin_family(metrics, name, help);
    text_printf(&metrics->text, PREFIX "%s{%s} %.15g\n", name, text_string(&metrics->labels), value);
}

static void put_amount(struct metrics *metrics, const char *name, const char *cause, uint64_t amount)
{
    const struct sample_type *type = metrics->type;
    const bool is_time = sample_type_is_time(type);

    text_printf(&metrics->text, PREFIX "%s{%s,unit=\"%s\"", name, text_string(&metrics->labels),
                is_time                         ? "seconds"
                : sample_type_is_weighted(type) ? type->unit
                                                : type->events);
    if (cause)
        text_printf(&metrics->text, ",cause=\"%s\"", cause);
    text_printf(&metrics->text, "} %.15g\n", (double)amount / (is_time ? (double)SECOND : 1));
}

void metrics_add_amount(struct metrics *metrics, const char *name, const char *help, uint64_t amount)
{
    begin_family(metrics, name, help);
    put_amount(metrics, name, NULL, amount);
}

void metrics_add_by_cause(struct metrics *metrics, const char *name, const char *help,
                          const char *const *causes, const uint64_t *amounts, size_t count)
{
    begin_family(metrics, name, help);
    for (size_t i = 0; i < count; i++)
        put_amount(metrics, name, causes[i], amounts[i]);
}

/* With the causes that have not come up too, or rate() would miss the first of each. */
static void add_causes(struct metrics *metrics, const char *name, const char *help,
                       const struct accounts *accounts, enum outcome outcome)
{
    begin_family(metrics, name, help);
    for (struct account account = {0}; accounts_next_cause(accounts, outcome, &account);)
        put_amount(metrics, name, account.cause, account.amount);
}

void metrics_add_accounts(struct metrics *metrics, const struct pipeline *pipeline, bool is_census)
{
    struct accounts now = pipeline->accounts;

    for (size_t end = 0; end < STACK_END_COUNT; end++) {
        now.reported += pipeline->unsettled[end];
        now.ends[end] += pipeline->unsettled[end];
    }
#define NAME(name) (is_census ? "census_" name : name "_total")
    metrics_add_amount(metrics, NAME("seen"), "What the targets were seen to do.", now.seen);
    metrics_add_amount(metrics, NAME("reported"), "What is in a report, or held for the next.", now.reported);
    metrics_add_amount(metrics, NAME("filtered"), "What the options left out.", now.filtered);
    add_causes(metrics, NAME("lost"), "What is in no report.", &now, OUTCOME_LOST);
    add_causes(metrics, NAME("truncated"), "What was reported with part of its stack.", &now,
               OUTCOME_TRUNCATED);
#undef NAME
}

void metrics_add_usage(struct metrics *metrics)
{
    metrics_add(metrics, "cpu_seconds_total", "The tool's own CPU time.",
                (double)clock_read(CLOCK_PROCESS_CPUTIME_ID) / SECOND);
    metrics_add(metrics, "resident_memory_bytes", "The tool's own memory.",
                (double)file_read_number("/proc/self/statm", 1, 0) * getpagesize());
}

struct error *metrics_write(const struct metrics *metrics, const char *path)
{
    AUTO(output) struct output *output = NULL;

    TRY_ALLOC(!metrics->text.failed && !metrics->labels.failed);
    TRY(output_open_regular(path, &output));
    fputs(text_string(&metrics->text), output_stream(output));
    return output_commit(output);
}
