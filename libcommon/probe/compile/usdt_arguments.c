/* argument := [ ["-"] size ["f"] "@" ] operand */
#include "probe/compile/usdt_operand.h"

static const char unreadable[] = USDT_UNREADABLE;

/* Spaces part the arguments, except between brackets. */
static size_t argument_length(const char *text)
{
    size_t length = 0;

    for (bool is_inside = false; text[length] && (is_inside || text[length] != ' '); length++)
        is_inside = text[length] == '[' || (is_inside && text[length] != ']');
    return length;
}

bool usdt_next_argument(const char **text, struct usdt_symbols symbols, struct usdt_argument *argument)
{
    const char *start = *text + strspn(*text, " ");
    const size_t length = argument_length(start);
    char copy[USDT_MAX_OPERAND], *operand = copy;

    *text = start + length;
    *argument = (struct usdt_argument){type_integer(sizeof(uint64_t), false), place_nowhere(unreadable)};
    if (!length || length >= sizeof(copy))
        return length;
    memcpy(copy, start, length);
    copy[length] = '\0';
    if (strchr(copy, '@')) {
        const bool is_signed = take(&operand, '-');
        uint64_t size;

        if (!take_number(&operand, &size) || size > sizeof(uint64_t) || __builtin_popcountll(size) != 1)
            return true;
        if (take(&operand, 'f'))
            argument->place.why = "it is a floating-point number";
        if (!take(&operand, '@') || argument->place.why != unreadable)
            return true;
        argument->type = type_integer(size, is_signed);
    }
    argument->place = usdt_operand(operand, symbols);
    return true;
}
