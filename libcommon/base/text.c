#include "base/text.h"

#include <inttypes.h>
#include <resolv.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"

void text_deinit(struct text *text)
{
    free(text->chars.items);
    *text = (struct text){0};
}

void text_clear(struct text *text)
{
    text->chars.count = 0;
}

const char *text_string(const struct text *text)
{
    return text->chars.count ? text->chars.items : "";
}

/* Lengthens the text by `size` bytes and returns where they go, or NULL. */
static char *extend(struct text *text, size_t size)
{
    text->failed = text->failed || !VECTOR_RESERVE(&text->chars, text->chars.count + size + 1);
    if (text->failed)
        return NULL;
    text->chars.count += size;
    text->chars.items[text->chars.count] = '\0';
    return text->chars.items + text->chars.count - size;
}

void text_append_bytes(struct text *text, const void *bytes, size_t size)
{
    char *end = extend(text, size);

    if (end && size)
        memcpy(end, bytes, size);
}

void text_append(struct text *text, const char *string)
{
    text_append_bytes(text, string, strlen(string));
}

void text_append_code_point(struct text *text, uint32_t code_point)
{
    static const uint8_t first_bits[] = {0, 0xc0, 0xe0, 0xf0};

    if (!code_point || code_point > 0x10ffff || code_point >> 11 == 0xd800 >> 11)
        code_point = 0xfffd;

    const size_t more = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
    uint8_t bytes[4] = {(uint8_t)(first_bits[more] | code_point >> 6 * more)};

    for (size_t i = 1; i <= more; i++)
        bytes[i] = 0x80 | (code_point >> 6 * (more - i) & 0x3f);
    text_append_bytes(text, bytes, more + 1);
}

void text_append_utf16(struct text *text, const uint16_t *units, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const bool is_pair =
            units[i] >> 10 == 0xd800 >> 10 && i + 1 < count && units[i + 1] >> 10 == 0xdc00 >> 10;

        text_append_code_point(text, is_pair ? 0x10000 + ((units[i] & 0x3ffU) << 10 | (units[i + 1] & 0x3ffU))
                                             : units[i]);
        i += is_pair;
    }
}

void text_append_hex(struct text *text, uint64_t number)
{
    char digits[2 + 2 * sizeof(number)], *start = digits + sizeof(digits);

    do
        *--start = "0123456789abcdef"[number % 16];
    while (number /= 16);
    *--start = 'x';
    *--start = '0';
    text_append_bytes(text, start, (size_t)(digits + sizeof(digits) - start));
}

void text_append_base64(struct text *text, struct bytes bytes)
{
    const size_t size = bytes.size / 3 * 4 + sizeof("====");
    AUTO_FREE char *digits = malloc(size);

    if (digits && b64_ntop(bytes.data, bytes.size, digits, size) >= 0)
        text_append(text, digits);
    else
        text->failed = true;
}

void text_append_size(struct text *text, uint64_t size)
{
    static const char *const suffixes[] = {"", "K", "M", "G"};
    size_t power = 0;

    for (; size && size % 1024 == 0 && power + 1 < ARRAY_SIZE(suffixes); size /= 1024)
        power++;
    text_printf(text, "%" PRIu64 "%s", size, suffixes[power]);
}

void text_printf(struct text *text, const char *format, ...)
{
    char short_text[256];
    va_list arguments;

    va_start(arguments, format);
    const int length = vsnprintf(short_text, sizeof(short_text), format, arguments);
    va_end(arguments);

    text->failed |= length < 0;
    char *end = extend(text, (size_t)length);
    if (end && (size_t)length < sizeof(short_text)) {
        memcpy(end, short_text, (size_t)length);
    } else if (end) {
        va_start(arguments, format);
        vsnprintf(end, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
}

size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *code_point)
{
    static const uint32_t smallest_of_length[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24)); /* the leading one bits */

    *code_point = bytes[0] & (0x7fU >> length);
    if (length == 0)
        return 1;
    if (length == 1 || length > 4 || length > size)
        return 0;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code_point = *code_point << 6 | (bytes[i] & 0x3fU);
    }

    const bool surrogate = *code_point >= 0xd800 && *code_point <= 0xdfff;
    return *code_point < smallest_of_length[length] || *code_point > 0x10ffff || surrogate ? 0 : length;
}

size_t utf8_prefix_size(const char *string, size_t count)
{
    size_t size = 0;

    while (string[size] && ((string[size] & 0xc0) == 0x80 || count-- > 0))
        size++;
    return size;
}

bool is_harmless_character(uint32_t code_point)
{
    const bool control = code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f);
    const bool breaks_or_reorders =
        (code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);

    return !control && !breaks_or_reorders;
}

void text_append_escaped_bytes(struct text *text, const void *bytes, size_t size)
{
    const uint8_t *input = bytes;
    size_t appended = 0;

    for (size_t i = 0; i < size;) {
        if (input[i] >= ' ' && input[i] <= '~') {
            i++;
            continue;
        }

        uint32_t code_point;
        const size_t length = utf8_decode(input + i, size - i, &code_point);

        if (length && is_harmless_character(code_point)) {
            i += length;
            continue;
        }
        text_append_bytes(text, input + appended, i - appended);
        text_printf(text, "\\x%02x", input[i]);
        appended = ++i;
    }
    if (appended < size)
        text_append_bytes(text, input + appended, size - appended);
}

void text_append_escaped(struct text *text, const char *string)
{
    text_append_escaped_bytes(text, string, strlen(string));
}

void text_append_reversed(struct text *text, struct bytes parts, char separator)
{
    for (const uint8_t *found; (found = memrchr(parts.data, separator, parts.size));) {
        const size_t before = (size_t)(found - parts.data);

        text_append_bytes(text, found + 1, parts.size - before - 1);
        text_append_bytes(text, found, 1);
        parts.size = before;
    }
    text_append_bytes(text, parts.data, parts.size);
}
