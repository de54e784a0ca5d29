/* Reads folded text, from any tool. */
#pragma once

#include "formats/text_lines.h"

enum line_kind {
    LINE_STACK,
    LINE_BLANK,
    LINE_FRACTIONAL, /* another tool's, with a count that an aggregate cannot hold */
    LINE_BAD,
};

struct folded_line {
    enum line_kind kind;
    struct bytes text; /* without what surrounds it */
    struct bytes stack;
    uint64_t count;      /* rounded, if it is fractional */
    const char *problem; /* with a bad one */
    bool has_raw_frame;
};

struct folded_line folded_line_parse(struct bytes line);

/* Hands the line's stack to the recording. */
struct error *folded_line_read(const struct folded_line *line, struct recording *recording);

/* `text` holds what has been read of the file so far. */
struct error *folded_read(FILE *file, struct text *text, struct recording *recording);
