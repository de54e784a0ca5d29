/* The arguments of a USDT probe, which its note gives as operands in the assembler's syntax. */
#pragma once

#include "probe/types/scope.h"

struct usdt_symbols {
    /* Gives the distance from the probe to the one symbol with that name. */
    bool (*find)(const void *context, const char *name, int64_t *distance);
    const void *context;
};

struct usdt_argument {
    const struct type *type;
    struct place place;
};

/* Takes the next argument from `text`, such as "-4@%edi 8@-16(%rbp)". False at the end. */
bool usdt_next_argument(const char **text, struct usdt_symbols symbols, struct usdt_argument *argument);
