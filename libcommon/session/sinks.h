/* Where samples end up. */
#pragma once

#include "formats/output.h"
#include "session/options.h"

/* What it is given must outlive the sink. */
typedef struct error *sink_opener(const struct options *options, struct symbolizer *symbolizer,
                                  struct output *output, struct sink **result);

/* Counts equal stacks with equal labels, for a report in the options' format. */
sink_opener aggregate_sink_open;

/* Prints each sample as it comes. */
sink_opener event_sink_open;
