/* The accounts of a run in words: what each cause is called, and what would mend it. */
#pragma once

#include "base/text.h"
#include "sample/summary.h"

enum outcome {
    OUTCOME_LOST,
    OUTCOME_TRUNCATED,
    OUTCOME_LABELS,
};

struct account {
    const char *cause;
    uint64_t amount;
    size_t next;
};

/* Goes through the causes of an outcome that have come up. Start with an `account` of all zeros. */
bool summary_next_account(const struct summary *summary, enum outcome outcome, struct account *account);

/* Appends the closing line: the totals, and what would mend the largest gap. */
void summary_describe(const struct summary *summary, struct text *line);

/* Appends a line for each total and each cause, each starting with `prefix`. */
void summary_itemize(const struct summary *summary, const char *prefix, struct text *lines);

/* Appends such a line for each file with nameless frames, the worst first. */
void summary_list_nameless(const struct summary *summary, const char *prefix, struct text *lines);
