/* Counts the inlined copies of functions, whose calls a probe on the function does not see. */
#pragma once

#include "symbols/locator.h"

struct inlined_copies {
    const char *name;     /* of the function; its symbol's, or as its source has it */
    uint64_t elf_address; /* of its body, which tells the name that DWARF knows it by; or 0 */

    /* The result. */
    size_t count;
    char caller[256]; /* one function that has such a copy */
};

enum inlining_evidence {
    INLINING_UNKNOWN, /* there is no table of Go's, and some or all of the DWARF is missing */
    INLINING_PARTIAL, /* there was too much DWARF to read all of it */
    INLINING_COMPLETE,
};

/* Never downloads anything. */
struct error *inlined_copies_count(struct locator *locator, const struct module *module,
                                   struct inlined_copies *functions, size_t count,
                                   enum inlining_evidence *evidence);
