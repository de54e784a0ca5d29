/*
 * A string that grows. All zeros is an empty one.
 *
 * Running out of memory sticks in `failed`, so a caller appends freely and checks once.
 */
#pragma once

#include "base/reader.h"
#include "base/vector.h"

struct text {
    VECTOR(char) chars;
    bool failed;
};

void text_deinit(struct text *text);

/* Empties the text and keeps its storage. */
void text_clear(struct text *text);

/* Returns the text so far. Valid until the next append. */
const char *text_string(const struct text *text);

static inline struct bytes text_bytes(const struct text *text)
{
    return (struct bytes){(const uint8_t *)text_string(text), text->chars.count};
}

void text_append_bytes(struct text *text, const void *bytes, size_t size);
void text_append(struct text *text, const char *string);
void text_append_hex(struct text *text, uint64_t number); /* with "0x"; several times faster than printf */
void text_append_size(struct text *text, uint64_t size);  /* as in 512K or 8M */
void text_append_code_point(struct text *text,
                            uint32_t code_point); /* as UTF-8; U+FFFD for 0 or a non-character */
void text_append_base64(struct text *text, struct bytes bytes);
void text_append_utf16(struct text *text, const uint16_t *units, size_t count);
/* Appends the parts between the `separator`s, last to first. */
void text_append_reversed(struct text *text, struct bytes parts, char separator);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);

/*
 * Appends bytes that another program chose, in a form that cannot act on a terminal or break a line.
 * Control characters, text-direction overrides and whatever is not UTF-8 become \xNN.
 */
void text_append_escaped_bytes(struct text *text, const void *bytes, size_t size);
void text_append_escaped(struct text *text, const char *string);

static inline bool has_prefix(const char *string, const char *prefix)
{
    return !strncmp(string, prefix, strlen(prefix));
}

/* Returns the length of the UTF-8 character that starts `bytes`, or 0 if none does. */
size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *code_point);

/* Returns how many bytes the first `count` characters of a UTF-8 string take; all, if it has fewer. */
size_t utf8_prefix_size(const char *string, size_t count);

/* Whether text_append_escaped() leaves this character as it is. */
bool is_harmless_character(uint32_t code_point);
