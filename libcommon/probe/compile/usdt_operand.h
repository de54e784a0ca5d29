/* One operand in a USDT note, in the syntax of this architecture's assembler. */
#pragma once

#include "probe/sites/user_sites.h"
#include "probe/syntax/words.h"
#include "probe/types/scope.h"

struct usdt_symbols {
    const struct user_site *site;
    struct locator *locator;
};

/* Gives the distance from the probe to the one symbol with that name. */
bool usdt_find_symbol(struct usdt_symbols symbols, const char *name, int64_t *distance);

enum {
    USDT_MAX_OPERAND = 1024,
};

#define USDT_UNREADABLE "the probe's note puts it in a place that cannot be read"

/* `text` is shorter than USDT_MAX_OPERAND. */
struct place usdt_operand(char *text, struct usdt_symbols symbols);

static inline bool take_number(char **text, uint64_t *number)
{
    if (!isdigit((unsigned char)(*text)[**text == '-']))
        return false;
    *number = strtoull(*text, text, 0);
    return true;
}
