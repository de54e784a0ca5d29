/* Where samples end up. */
#pragma once

#include "formats/output.h"
#include "session/options.h"

/* What it is given must outlive the sink. */
typedef struct error *sink_opener(const struct options *options, struct symbolizer *symbolizer,
                                  struct output *output, struct sink **result);

/* Counts equal stacks with equal labels, for a report in the options' format. */
sink_opener aggregate_sink_open;

/* For a caller that narrows or compares: such a sink's aggregate, and the report that it would write. */
struct aggregate *aggregate_sink_aggregate(const struct sink *sink);
struct report aggregate_sink_report(const struct sink *sink, const struct accounts *accounts,
                                    struct time_span covers);

/* Prints each sample as it comes. */
sink_opener event_sink_open;

/* Has such a sink use `printer` in place of the format's layout. */
void event_sink_set_printer(struct sink *sink, struct event_printer printer);
