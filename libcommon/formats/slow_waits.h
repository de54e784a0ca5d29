/* Waits for a CPU, one by one in bcc's columns or in JSON, and the summary that closes them. */
#pragma once

#include "formats/format.h"
#include "sample/histogram.h"
#include "sample/wait_causes.h"

/* Set the first two members, and the next two before each event. */
struct slow_waits {
    bool is_json;
    bool shows_previous;

    struct slow_wait wait;
    struct wait_causes causes;

    struct histogram lengths; /* in microseconds */
    struct cause_totals totals;
};

void slow_waits_deinit(struct slow_waits *waits);

/* Appends the line that goes above the events in text. */
void slow_waits_append_titles(const struct slow_waits *waits, struct text *text);

struct event_printer slow_waits_printer(struct slow_waits *waits);
