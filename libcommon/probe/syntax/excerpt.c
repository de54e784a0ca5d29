/* Shows where in a probe a mistake is: its text, cut to a window if it is long, above a caret. */
#include <ctype.h>

#include "base/text.h"
#include "probe/syntax/probe.h"

enum {
    WINDOW = 100, /* bytes */
    LEAD_IN = 40, /* of them, before the caret */
    MAX_UTF8 = 4,
};

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* Moves `position` back, so that a cut there leaves characters whole. */
static size_t character_start(const char *text, size_t position)
{
    for (size_t i = 1; i < MAX_UTF8 && position && continues_character(text[position]); i++)
        position--;
    return position;
}

/* Appends at most WINDOW + MAX_UTF8 bytes, and returns how many columns it took. */
static size_t append_range(struct text *line, const char *text, size_t from, size_t to)
{
    const size_t before = line->chars.count;
    char copy[WINDOW + MAX_UTF8];
    size_t columns = 0;

    for (size_t i = from; i < to; i++)
        copy[i - from] = (char)(isspace((unsigned char)text[i]) ? ' ' : text[i]);
    text_append_escaped_bytes(line, copy, to - from);
    for (size_t i = before; i < line->chars.count; i++)
        columns += !continues_character(line->chars.items[i]);
    return columns;
}

struct error *probe_blame(const struct probe *probe, struct span span, struct error *error)
{
    const char *text = probe->text;
    const size_t length = strlen(text), start = MIN(span.start, length);
    const size_t first = length > WINDOW && start > LEAD_IN ? character_start(text, start - LEAD_IN) : 0;
    const size_t last = length - first > WINDOW ? character_start(text, first + WINDOW) : length;
    const size_t end = MIN(start + span.length, last);
    const char *opening = first ? "    ..." : "    ";
    SCOPED(text) struct text excerpt = {0};

    text_append(&excerpt, opening);
    const size_t indent = strlen(opening) + append_range(&excerpt, text, first, start);
    const size_t marked = append_range(&excerpt, text, start, end);
    append_range(&excerpt, text, end, last);
    text_printf(&excerpt, "%s\n%*s^", last < length ? "..." : "", (int)indent, "");
    for (size_t i = 1; i < marked; i++)
        text_append(&excerpt, "~");
    text_append(&excerpt, "\n");
    return excerpt.failed ? error : error_with_excerpt(error, text_string(&excerpt));
}
