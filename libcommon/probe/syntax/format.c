/* Parses a format. It works on the text as typed, escapes and all, so that carets line up. */
#include <ctype.h>

#include "probe/syntax/lexer.h"

static bool take_flag(char flag, struct conversion *conversion)
{
    static const char flags[] = {'-', '0', '+', ' ', '#'};
    bool *const fields[] = {&conversion->left, &conversion->zeros, &conversion->plus, &conversion->space,
                            &conversion->alternative_form};
    const char *found = memchr(flags, flag, sizeof(flags));

    if (found)
        *fields[found - flags] = true;
    return found;
}

/* Any number past the limit comes out as just past it. */
static uint32_t take_number(const char **next)
{
    uint32_t number = 0;

    for (; isdigit((unsigned char)**next); ++*next)
        number = MIN(number * 10 + (uint32_t)(**next - '0'), FORMAT_MAX_WIDTH + 1);
    return number;
}

/* Returns the bits that a length modifier stands for. */
static uint32_t take_length(const char **next)
{
    const char letter = **next;
    if (!strchr("hlzjt", letter))
        return 32;

    const bool is_doubled = strchr("hl", letter) && (*next)[1] == letter;
    *next += 1 + is_doubled;
    return letter != 'h' ? 64 : is_doubled ? 8 : 16;
}

/* The format's closing quote is no part of any conversion, so it stops every loop here. */
static struct error *parse_conversion(const struct probe *probe, size_t start, struct conversion *conversion)
{
    const char *next = probe->text + start + 1;

    while (take_flag(*next, conversion))
        next++;
    conversion->width = take_number(&next);
    conversion->precision = -1;
    if (*next == '.') {
        next++;
        conversion->precision = (int)take_number(&next);
    }
    conversion->bits = take_length(&next);
    conversion->letter = *next;
    conversion->span = span_between(start, (size_t)(next - probe->text) + (*next != '"'));
    if (conversion->width > FORMAT_MAX_WIDTH || conversion->precision > FORMAT_MAX_WIDTH)
        return SYNTAX_ERROR(probe, conversion->span, "a width or a precision is at most %d",
                            FORMAT_MAX_WIDTH);
    if (!strchr(conversion->bits == 32 ? "diuxXocspKU" : "diuxXo", *next))
        return SYNTAX_ERROR(probe, conversion->span, "unknown conversion; use %s, or %%%% for a percent sign",
                            "%d %i %u %x %X %o %c %s %p %K %U");
    return NULL;
}

/* Reads up to the next conversion, or to `end`. */
static struct error *parse_literal(struct probe *probe, size_t *position, size_t end, const char **result)
{
    const char *text = probe->text;
    char literal[PROBE_MAX_LENGTH];
    size_t size = 0;

    while (*position < end && (text[*position] != '%' || text[*position + 1] == '%')) {
        const size_t start = *position;

        *position += text[start] == '%';
        TRY(lexer_character(probe, position, &literal[size]));
        if (!literal[size++])
            return SYNTAX_ERROR(probe, span_between(start, *position), "a format cannot hold a NUL");
    }
    TRY_ALLOC(*result = arena_copy(&probe->syntax->arena, literal, size));
    return NULL;
}

struct error *format_parse(struct probe *probe, struct span span)
{
    struct format *format = &probe->syntax->format;
    const size_t end = span_end(span) - 1;
    size_t position = span.start + 1;

    for (;;) {
        TRY(parse_literal(probe, &position, end, &format->tail));
        if (position == end)
            return NULL;

        struct conversion conversion = {.before = format->tail};
        TRY(parse_conversion(probe, position, &conversion));
        if (format->count == VM_MAX_VALUES)
            return SYNTAX_ERROR(probe, conversion.span, "a format takes at most %d values", VM_MAX_VALUES);
        format->conversions[format->count++] = conversion;
        position = span_end(conversion.span);
    }
}
