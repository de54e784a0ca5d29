/*
 * A frame that is left to be named elsewhere: "[NAME+0xOFFSET@KEY]".
 *
 * NAME is only for people. OFFSET is in the file, and lies inside the instruction that was being run, so for
 * a caller it is one less than the return address. KEY is as identity_key() has it. If the file's code was
 * moved after linking, "+0xBIAS" follows: OFFSET plus BIAS is the ELF address, which the unpatched file
 * shares.
 */
#pragma once

#include "base/arena.h"
#include "elf/identity.h"

struct raw_frame {
    struct bytes name;
    uint64_t offset;
    struct bytes key;
};

/* Returns NULL if memory ran out. */
const char *raw_frame_format(struct arena *arena, const char *name, uint64_t offset, const char *key);

/* False if `text` is any other kind of frame. The result points into it. */
bool raw_frame_parse(struct bytes text, struct raw_frame *frame);

/* Returns the KEY for a module; "" if it has no identity, and NULL if memory ran out. */
const char *raw_key_format(struct arena *arena, const struct module *module);

/* `code_bias` becomes 0 if the key has none. */
bool raw_key_parse(struct bytes key, struct identity *identity, uint64_t *code_bias);
