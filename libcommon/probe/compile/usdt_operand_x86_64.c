/*
 *     operand  := "$" number | register | [displacement] [ "(" [register] ["," register ["," scale]] ")" ]
 *
 * A displacement is a sum of numbers and at most one symbol.
 */
#include "probe/compile/usdt_operand.h"

enum {
    WIDTHS = 4,
};

static const char *const register_names[REGISTER_COUNT][WIDTHS] = {
    {"rax", "eax", "ax", "al"},      {"rdx", "edx", "dx", "dl"},      {"rcx", "ecx", "cx", "cl"},
    {"rbx", "ebx", "bx", "bl"},      {"rsi", "esi", "si", "sil"},     {"rdi", "edi", "di", "dil"},
    {"rbp", "ebp", "bp", "bpl"},     {"rsp", "esp", "sp", "spl"},     {"r8", "r8d", "r8w", "r8b"},
    {"r9", "r9d", "r9w", "r9b"},     {"r10", "r10d", "r10w", "r10b"}, {"r11", "r11d", "r11w", "r11b"},
    {"r12", "r12d", "r12w", "r12b"}, {"r13", "r13d", "r13w", "r13b"}, {"r14", "r14d", "r14w", "r14b"},
    {"r15", "r15d", "r15w", "r15b"}, {"rip", "rip", "rip", "rip"},
};

/* Only the first `widths` of each register's names count. */
static bool take_register(char **text, size_t widths, uint32_t *input)
{
    if (!skip_prefix(text, "%"))
        return false;

    const size_t length = strcspn(*text, ",)");
    for (uint32_t number = 0; number < REGISTER_COUNT; number++) {
        for (size_t i = 0; i < widths; i++) {
            if (word_is_in(register_names[number][i], *text, length)) {
                *text += length;
                *input = INPUT_REGISTER + number;
                return true;
            }
        }
    }
    return false;
}

/* Leaves in `symbol`, which has room for any operand, the name of the symbol if there is one. */
static bool take_displacement(char **text, uint64_t *sum, char *symbol)
{
    while (**text && **text != '(') {
        uint64_t number;

        skip_prefix(text, "+");
        if (take_number(text, &number)) {
            *sum += number;
            continue;
        }

        const size_t length = strcspn(*text, "+-(%@:");
        if (!length || *symbol)
            return false;
        memcpy(symbol, *text, length);
        symbol[length] = '\0';
        *text += length;
    }
    return true;
}

static bool take_base_and_index(char **text, struct place *place)
{
    uint64_t scale = 1;

    if (!skip_prefix(text, "("))
        return true;
    if (**text != ',') {
        place->terms[0].scale = 1;
        if (!take_register(text, 1, &place->terms[0].input))
            return false;
    }
    if (skip_prefix(text, ",")) {
        if (!take_register(text, 1, &place->terms[1].input) ||
            (skip_prefix(text, ",") && !take_number(text, &scale)) || !scale || scale > sizeof(uint64_t))
            return false;
        place->terms[1].scale = (uint32_t)scale;
    }
    return skip_prefix(text, ")");
}

static struct place memory_operand(char *text, struct usdt_symbols symbols)
{
    const uint32_t pc = INPUT_REGISTER + REGISTER_PC;
    struct place place = {.kind = PLACE_MEMORY, .space = SPACE_USER};
    char symbol[USDT_MAX_OPERAND] = "";
    uint64_t sum = 0;
    int64_t distance = 0;

    if (!*text || !take_displacement(&text, &sum, symbol) || !take_base_and_index(&text, &place) || *text)
        return place_nowhere(USDT_UNREADABLE);

    const bool is_relative = place.terms[0].scale && place.terms[0].input == pc;
    /* No instruction holds the operand, so a bare distance from one means nothing. */
    if (is_relative && !*symbol)
        return place_nowhere(USDT_UNREADABLE);
    if (*symbol && !is_relative) {
        const size_t unused = place.terms[0].scale ? 1 : 0;

        if (place.terms[unused].scale)
            return place_nowhere(USDT_UNREADABLE);
        place.terms[unused].input = pc;
        place.terms[unused].scale = 1;
    }
    if (*symbol && !usdt_find_symbol(symbols, symbol, &distance))
        return place_nowhere(
            "it is in a variable whose symbol was stripped, or is not the only one of its name");
    place.constant = (int64_t)(sum + (uint64_t)distance);
    return place;
}

struct place usdt_operand(char *text, struct usdt_symbols symbols)
{
    uint64_t number;
    uint32_t input;

    if (skip_prefix(&text, "$"))
        return take_number(&text, &number) && !*text
                   ? (struct place){.kind = PLACE_VALUE, .constant = (int64_t)number}
                   : place_nowhere(USDT_UNREADABLE);
    if (*text == '%')
        return take_register(&text, WIDTHS, &input) && !*text ? place_of_input(input)
                                                              : place_nowhere(USDT_UNREADABLE);
    return memory_operand(text, symbols);
}
