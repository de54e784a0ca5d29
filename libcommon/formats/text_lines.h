/* The lines of a recording in text, as people pass it around: from any editor, with the tool's stderr mixed
 * in, and several files joined. */
#pragma once

#include "formats/recording.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_COMPLAINTS = 20, /* about the lines of one file */
};

/* Set the first two members, and leave the rest zero. */
struct text_lines {
    FILE *file;
    struct text *text; /* at first, what has been read of the file so far */
    size_t position;
    size_t number; /* of the line in hand */
    size_t rejected;
    struct {
        size_t number;
        const char *problem;
    } complaints[MAX_COMPLAINTS];
};

/* Takes a line off `text`, which is not empty. A lone carriage return ends one too, and so does the
 * byte-order mark of a file that was joined on. */
struct bytes text_take_line(struct bytes *text);

/* Whether one of the tools wrote the line to stderr. */
bool text_line_is_message(struct bytes line);

/* Gives the next line that is no such message, valid until the next call. Its size is 0 at the end. */
struct error *text_lines_next(struct text_lines *lines, struct bytes *line);

/* `problem` is a constant. */
void text_lines_reject(struct text_lines *lines, size_t number, const char *problem);

/* Reports each line that was rejected. If few were `accepted`, says only that the file is of another kind. */
struct error *text_lines_finish(const struct text_lines *lines, size_t accepted, struct recording *recording);
