/*
 * A report's rows as text, with those that read the same merged into one.
 *
 * The same frames come up in row after row. So a text is cut after each semicolon and newline, and each
 * distinct piece is kept once: that takes a tenth of the memory.
 */
#pragma once

#include "base/interner.h"
#include "base/text.h"
#include "formats/format.h"

struct paragraph {
    const struct paragraphs *set;
    const uint32_t *pieces;
    uint32_t piece_count;
    uint64_t value;
};

/* All zeros is an empty set. It must not move once it holds any. */
struct paragraphs {
    struct interner pieces;
    struct interner texts; /* as the ids of their pieces */
    VECTOR(struct paragraph) list;
    VECTOR(uint32_t) key;
};

void paragraphs_deinit(struct paragraphs *paragraphs);

/* Adds `value` to the paragraph that reads `text`. */
struct error *paragraphs_add(struct paragraphs *paragraphs, const struct text *text, uint64_t value);

/* The same, but only if there is such a paragraph. Returns whether there is. */
bool paragraphs_add_to_known(struct paragraphs *paragraphs, const struct text *text, uint64_t value);

/* Returns the one that reads `text`, or NULL. */
struct paragraph *paragraphs_find(struct paragraphs *paragraphs, const struct text *text);

/* As strcmp() on their texts. */
int paragraph_compare(const struct paragraph *a, const struct paragraph *b);

void paragraph_write(const struct paragraph *paragraph, FILE *stream);

/* Appends a row, without its value, to `text`. */
typedef struct error *row_renderer(const struct report *report, const struct aggregate_row *row,
                                   struct text *text);

/* Values are summed first, and then converted to the unit that is shown. */
struct error *paragraphs_render(struct paragraphs *paragraphs, const struct report *report,
                                row_renderer *render);
