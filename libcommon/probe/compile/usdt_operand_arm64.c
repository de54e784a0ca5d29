/*
 *     operand := number | register | "[" register ["," (number | register ["," "lsl" number])] "]"
 *
 * A number may follow a "#".
 */
#include "probe/compile/usdt_operand.h"

enum {
    MAX_SHIFT = 3,
};

static bool take_word(char **text, const char *word)
{
    const bool found = skip_prefix(text, word);

    *text += found ? strspn(*text, " ") : 0;
    return found;
}

/* `prefix` is "x" for a whole register, and "w" for its lower half. */
static bool take_register(char **text, const char *prefix, uint32_t *input)
{
    uint64_t number = REGISTER_SP;

    if (!take_word(text, "sp") &&
        (!skip_prefix(text, prefix) || !take_number(text, &number) || number > REGISTER_LR))
        return false;
    *input = INPUT_REGISTER + (uint32_t)number;
    return true;
}

static bool take_constant(char **text, int64_t *constant)
{
    uint64_t number = 0;

    skip_prefix(text, "#");

    const bool found = take_number(text, &number);
    *constant = (int64_t)number;
    return found;
}

static bool take_offset(char **text, struct place *place)
{
    int64_t shift = 0;

    if (!take_word(text, ",") || take_constant(text, &place->constant))
        return true;
    if (!take_register(text, "x", &place->terms[1].input) ||
        (take_word(text, ",") && !(take_word(text, "lsl") && take_constant(text, &shift))) || shift < 0 ||
        shift > MAX_SHIFT)
        return false;
    place->terms[1].scale = 1U << shift;
    return true;
}

/* Code reaches a variable through a register, so a symbol in an operand is only some bits of its address. */
struct place usdt_operand(char *text, struct usdt_symbols symbols)
{
    struct place place = {.kind = PLACE_VALUE};
    uint32_t *input = &place.terms[0].input;
    bool is_valid = true;

    (void)symbols;
    if (skip_prefix(&text, "[")) {
        place = place_in_memory(0, 0, SPACE_USER);
        is_valid = take_register(&text, "x", input) && take_offset(&text, &place) && skip_prefix(&text, "]");
    } else if (!take_word(&text, "xzr") && !take_word(&text, "wzr") &&
               !take_constant(&text, &place.constant)) {
        place.terms[0].scale = 1;
        is_valid = take_register(&text, *text == 'w' ? "w" : "x", input);
    }
    return is_valid && !*text ? place : place_nowhere(USDT_UNREADABLE);
}
