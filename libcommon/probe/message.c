#include "probe/message.h"

#include <inttypes.h>

#include "probe/syntax/ast.h"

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

static const char *integer_prefix(const struct conversion *conversion, struct message_value value)
{
    const char letter = conversion->letter;
    const bool wants_base = conversion->alternative_form && value.magnitude;

    if (letter == 'd' || letter == 'i')
        return value.is_negative ? "-" : conversion->plus ? "+" : conversion->space ? " " : "";
    if (letter == 'p' || (letter == 'x' && wants_base))
        return "0x";
    return letter == 'X' && wants_base ? "0X" : "";
}

static struct message_value as_integer(const struct conversion *conversion, uint64_t value)
{
    const uint32_t bits = conversion->letter == 'p' ? 64 : conversion->bits;
    const bool is_negative = strchr("di", conversion->letter) && (value >> (bits - 1) & 1);

    return (struct message_value){.kind = VALUE_INTEGER,
                                  .is_negative = is_negative,
                                  .magnitude = (is_negative ? -value : value) & UINT64_MAX >> (64 - bits)};
}

static void append_integer(const struct conversion *conversion, struct message_value value, struct text *text)
{
    const char letter = conversion->letter;
    const uint64_t magnitude = value.magnitude;
    const char *prefix = integer_prefix(conversion, value);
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
        text_append_bytes(text, string, strnlen(string, size));
}

static bool append_reread(const struct conversion *conversion, const struct message_input *input,
                          uint64_t address, struct text *text)
{
    char buffer[VM_MAX_STRING_SIZE + 1];
    const size_t size = MIN(input->string_slot_size, sizeof(buffer));

    if (!size || !input->reread_string || !input->reread_string(input->context, address, buffer, size))
        return false;
    append_cut(conversion, buffer, size, text);
    return true;
}

/* Adds the value to both `text` and `values`, or returns the fault that kept it from doing so. */
static enum vm_fault add_value(const struct conversion *conversion, const struct message_input *input,
                               size_t index, struct bytes slot, struct text *text,
                               struct message_values *values)
{
    const enum vm_fault fault = input->output->faults[index];
    const uint64_t value = input->output->values[index];
    struct text *strings = &values->strings;
    const size_t start = strings->chars.count;

    if (fault) {
        if (fault != FAULT_STRING_UNREADABLE || !append_reread(conversion, input, value, strings))
            return fault;
    } else if (conversion->letter == 's') {
        append_cut(conversion, (const char *)slot.data, slot.size, strings);
    } else if (conversion->letter == 'c') {
        text_append_bytes(strings, &(uint8_t){(uint8_t)value}, 1);
    } else if (conversion->letter == 'p') {
        append_integer(conversion, as_integer(conversion, value), strings);
    } else if (conversion->letter == 'K' || conversion->letter == 'U') {
        input->name_address(input->context, value, conversion->letter == 'U', strings);
    } else {
        values->items[index] = as_integer(conversion, value);
        append_integer(conversion, values->items[index], text);
        return FAULT_NONE;
    }
    values->items[index] = (struct message_value){.kind = VALUE_STRING, .string = start};
    text_append_escaped_bytes(text, text_string(strings) + start, strings->chars.count - start);
    text_append_bytes(strings, "", 1);
    return FAULT_NONE;
}

bool message_format(const struct probe *probe, const struct message_input *input, struct text *text,
                    struct message_values *values)
{
    const struct format *format = &probe->syntax->format;
    struct reader string_slots = reader_at(input->strings, 0);
    bool has_fault = false;

    text_clear(&values->strings);
    *values = (struct message_values){.count = format->count, .strings = values->strings};
    if (input->output->predicate_fault) {
        text_printf(text, "<%s in the predicate>", fault_name(input->output->predicate_fault));
        return true;
    }
    for (size_t i = 0; i < format->count; i++) {
        const struct conversion *conversion = &format->conversions[i];
        struct bytes slot = {0};

        if (conversion->letter == 's')
            slot = reader_take(&string_slots, MIN(input->string_slot_size, reader_left(&string_slots)));
        text_append(text, conversion->before);

        const size_t start = text->chars.count;
        const enum vm_fault fault = add_value(conversion, input, i, slot, text, values);
        if (fault) {
            text_printf(text, "<%s>", fault_name(fault));
            has_fault = true;
        }
        pad(conversion, start, text);
    }
    text_append(text, format->tail);
    text->failed |= values->strings.failed;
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
