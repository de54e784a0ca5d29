#include "probe/message.h"

#include <inttypes.h>
#include <stdio.h>

#include "probe/syntax.h"

static const char *fault_name(uint64_t fault)
{
    switch (fault) {
    case FAULT_NULL_POINTER:
        return "null pointer";
    case FAULT_DIVISION_BY_ZERO:
        return "division by zero";
    case FAULT_NO_ENTRY:
        return "entry not seen";
    default:
        return "unreadable memory";
    }
}

/* Fills the field that began at `start` out to its width. */
static void pad(const struct conversion *conversion, size_t start, struct text *text)
{
    const size_t length = text->chars.count - start;

    if (length >= conversion->width)
        return;

    const size_t missing = conversion->width - length;
    text_printf(text, "%*s", (int)missing, "");
    if (conversion->left || text->failed)
        return;
    memmove(text->chars.items + start + missing, text->chars.items + start, length);
    memset(text->chars.items + start, ' ', missing);
}

static const char *integer_prefix(const struct conversion *conversion, uint64_t magnitude, bool is_negative)
{
    switch (conversion->letter) {
    case 'd':
    case 'i':
        if (is_negative)
            return "-";
        return conversion->plus ? "+" : conversion->space ? " " : "";
    case 'x':
        return conversion->alternative_form && magnitude ? "0x" : "";
    case 'X':
        return conversion->alternative_form && magnitude ? "0X" : "";
    case 'p':
        return "0x";
    default:
        return "";
    }
}

static void append_integer(const struct conversion *conversion, uint64_t value, struct text *text)
{
    const char letter = conversion->letter;
    const uint32_t bits = letter == 'p' ? 64 : conversion->bits;
    const bool is_negative = strchr("di", letter) && (value >> (bits - 1) & 1);
    const uint64_t magnitude = (is_negative ? -value : value) & UINT64_MAX >> (64 - bits);
    const char *prefix = integer_prefix(conversion, magnitude, is_negative);
    int digits = conversion->precision;

    if (digits < 0 && conversion->zeros && !conversion->left)
        digits = MAX((int)conversion->width - (int)strlen(prefix), 1);
    text_append(text, prefix);
    if (letter == 'o' && conversion->alternative_form)
        text_printf(text, "%#.*" PRIo64, digits, magnitude);
    else if (letter == 'o')
        text_printf(text, "%.*" PRIo64, digits, magnitude);
    else if (letter == 'X')
        text_printf(text, "%.*" PRIX64, digits, magnitude);
    else if (letter == 'x' || letter == 'p')
        text_printf(text, "%.*" PRIx64, digits, magnitude);
    else
        text_printf(text, "%.*" PRIu64, digits, magnitude);
}

static void append_cut(const struct conversion *conversion, const char *string, size_t size,
                       struct text *text)
{
    if (conversion->precision >= 0)
        size = MIN(size, (size_t)conversion->precision);
    if (size)
        text_append_escaped_bytes(text, string, strnlen(string, size));
}

static bool append_reread(const struct conversion *conversion, const struct message_input *input,
                          uint64_t address, struct text *text)
{
    char buffer[VM_MAX_STRING_SIZE + 1];
    const size_t size = MIN(input->cell_size, sizeof(buffer));

    if (!size || !input->reread_string || !input->reread_string(input->context, address, buffer, size))
        return false;
    append_cut(conversion, buffer, size, text);
    return true;
}

/* Returns the fault that kept it from appending anything. */
static enum vm_fault append_value(const struct conversion *conversion, const struct message_input *input,
                                  size_t index, struct bytes cell, struct text *text)
{
    const enum vm_fault fault = input->output->faults[index];
    const uint64_t value = input->output->values[index];
    const uint8_t character = (uint8_t)value;

    if (fault == FAULT_STRING_UNREADABLE && append_reread(conversion, input, value, text))
        return FAULT_NONE;
    if (fault)
        return fault;
    if (conversion->letter == 's')
        append_cut(conversion, (const char *)cell.data, cell.size, text);
    else if (conversion->letter == 'c')
        text_append_escaped_bytes(text, &character, 1);
    else if (conversion->letter == 'K' || conversion->letter == 'U')
        input->name_address(input->context, value, conversion->letter == 'U', text);
    else
        append_integer(conversion, value, text);
    return FAULT_NONE;
}

bool message_format(const struct probe *probe, const struct message_input *input, struct text *text)
{
    const struct format *format = &probe->syntax->format;
    struct reader cells = reader_at(input->strings, 0);
    bool has_fault = false;

    if (input->output->predicate_fault) {
        text_printf(text, "<%s in the predicate>", fault_name(input->output->predicate_fault));
        return true;
    }
    for (size_t i = 0; i < format->count; i++) {
        const struct conversion *conversion = &format->conversions[i];
        struct bytes cell = {0};

        if (conversion->letter == 's')
            cell = reader_take(&cells, MIN(input->cell_size, reader_left(&cells)));
        text_append(text, conversion->before);

        const size_t start = text->chars.count;
        const enum vm_fault fault = append_value(conversion, input, i, cell, text);
        if (fault) {
            text_printf(text, "<%s>", fault_name(fault));
            has_fault = true;
        }
        pad(conversion, start, text);
    }
    text_append(text, format->tail);
    return has_fault;
}

bool message_has_conversion(const struct probe *probe, char conversion)
{
    const struct format *format = &probe->syntax->format;

    for (size_t i = 0; i < format->count; i++)
        if (format->conversions[i].letter == conversion)
            return true;
    return false;
}
