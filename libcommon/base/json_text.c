#include "base/json_text.h"

#include <inttypes.h>

#include "base/clock.h"

void json_string(struct text *line, const char *string)
{
    if (!string) {
        text_append(line, "null");
        return;
    }
    text_append(line, "\"");
    for (const uint8_t *next = (const uint8_t *)string, *end = next + strlen(string); next < end;) {
        uint32_t code_point;
        const size_t length = utf8_decode(next, (size_t)(end - next), &code_point);

        if (!length)
            text_printf(line, "\\\\x%02x", *next);
        else if (code_point == '"' || code_point == '\\')
            text_printf(line, "\\%c", (char)code_point);
        else if (!is_harmless_character(code_point))
            text_printf(line, "\\u%04" PRIx32, code_point);
        else
            text_append_bytes(line, next, length);
        next += length ?: 1;
    }
    text_append(line, "\"");
}

void json_separate(struct text *line)
{
    if (line->chars.count && !strchr("{[", line->chars.items[line->chars.count - 1]))
        text_append(line, ",");
}

void json_key(struct text *line, const char *key)
{
    json_separate(line);
    json_string(line, key);
    text_append(line, ":");
}

void json_number(struct text *line, const char *key, uint64_t number)
{
    json_key(line, key);
    text_printf(line, "%" PRIu64, number);
}

void json_time(struct text *line, const char *key, uint64_t time)
{
    json_key(line, key);
    text_printf(line, "%" PRIu64 ".%06" PRIu64, time / SECOND, time % SECOND / MICROSECOND);
}
