/* The accounts of a run in words: what each cause is called, and what would mend it. */
#pragma once

#include "base/text.h"
#include "sample/accounts.h"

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
bool accounts_next_account(const struct accounts *accounts, enum outcome outcome, struct account *account);

/* The same, with those that have not. */
bool accounts_next_cause(const struct accounts *accounts, enum outcome outcome, struct account *account);

/* Appends the closing line: the totals, and what would mend the largest gap. */
void accounts_describe(const struct accounts *accounts, struct text *line);

/* Appends a line for each total and each cause, each starting with `prefix`. */
void accounts_itemize(const struct accounts *accounts, const char *prefix, struct text *lines);

/* Appends such a line for each file with nameless frames, the worst first. */
void accounts_list_nameless(const struct accounts *accounts, const char *prefix, struct text *lines);
