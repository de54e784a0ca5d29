/* Finds a line in a CPython code object's table, a byte at a time. The same code is compiled for BPF and
 * natively. */
#pragma once

#include <stdbool.h>

#include "bpf/abi/runtimes/python.h"

/* Until 3.10 the table is pairs: a length of code and a change of line. 3.10 reversed which of the two
 * applies first. */
static inline bool line_pair_step(struct line_walk *walk, __u8 byte)
{
    const __u32 no_line = -128U, change = byte < 128 ? byte : byte - 256U;

    walk->is_amid = !walk->is_amid;
    if (walk->is_amid) {
        walk->end += byte;
        return walk->minor < 10 && walk->end > walk->target;
    }
    if (walk->minor < 10 || change != no_line)
        walk->line += change;
    else if (walk->end > walk->target)
        walk->line = 0;
    return walk->minor == 10 && walk->end > walk->target;
}

/* From 3.11 an entry starts with the only byte whose top bit is set: then four bits of form, and three of
 * length. */
static inline bool line_entry_step(struct line_walk *walk, __u8 byte)
{
    enum {
        FIRST_SHORT_CHANGE = 10,
        FIRST_LONG_CHANGE = 13,
        NO_LINE = 15
    };
    const __u32 form = byte >> 3 & 15;

    if (byte & 0x80) {
        walk->end += 2 * ((byte & 7U) + 1);
        walk->number = walk->shift = 0;
        walk->is_amid = form >= FIRST_LONG_CHANGE && form != NO_LINE;
        if (form >= FIRST_SHORT_CHANGE && form < FIRST_LONG_CHANGE)
            walk->line += form - FIRST_SHORT_CHANGE;
        if (form == NO_LINE && walk->end > walk->target)
            walk->line = 0;
    } else if (walk->is_amid) {
        /* Six bits a byte, lowest first, and the sign in the lowest of all. */
        walk->number |= (byte & 63U) << walk->shift % 32;
        walk->shift += 6;
        walk->is_amid = byte & 64;
        if (!walk->is_amid)
            walk->line += walk->number & 1 ? -(walk->number >> 1) : walk->number >> 1;
    }
    return !walk->is_amid && walk->end > walk->target;
}

/* Returns true once the answer is there. */
static inline bool line_walk_step(struct line_walk *walk, __u8 byte)
{
    walk->is_done = walk->minor <= 10 ? line_pair_step(walk, byte) : line_entry_step(walk, byte);
    return walk->is_done;
}

/* At the end of the table, or sooner. Only the oldest tables leave out the last line's code. */
static inline __u32 line_walk_result(const struct line_walk *walk, bool is_at_end)
{
    return walk->is_done || (walk->minor < 10 && is_at_end) ? walk->line : 0;
}
