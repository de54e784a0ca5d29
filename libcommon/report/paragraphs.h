/* A report's rows as text, with those that read the same merged into one. */
#pragma once

#include "base/interner.h"
#include "base/text.h"
#include "report/writer.h"

struct paragraph {
    const char *text;
    uint64_t value;
};

/* All zeros is an empty set. */
struct paragraphs {
    struct interner texts;
    VECTOR(struct paragraph) list;
};

void paragraphs_deinit(struct paragraphs *paragraphs);

/* Adds `value` to the paragraph that reads `text`. */
struct error *paragraphs_add(struct paragraphs *paragraphs, const struct text *text, uint64_t value);

/* Appends a row, without its value, to `text`. */
typedef struct error *row_renderer(const struct report *report, const struct tally_row *row,
                                   struct text *text);

/* Time is summed in nanoseconds, and then rounded to the microseconds that are printed. */
struct error *paragraphs_render(struct paragraphs *paragraphs, const struct report *report,
                                row_renderer *render);
