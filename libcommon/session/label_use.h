/* Which labels a run needs, and which keys it has met. */
#pragma once

#include "base/interner.h"
#include "cli/options.h"

/* Whether --labels or --where names `key`, or the output has all labels. */
bool label_is_used(const struct options *options, const char *key);

struct label_needs label_needs_of(const struct options *options);

/* Adds the keys of an event's trailer to `seen`, up to a number that still makes a line. */
struct error *note_label_keys(struct interner *seen, const struct label_set *labels);

/* Appends, for the closing line, the keys that were asked for and never came up, and those that did. */
void describe_missing_keys(const struct options *options, const struct interner *seen, struct text *line);
