/*
 * The places in a file's code that a call can return to. They are found by the bytes before them, without
 * decoding from the start of the function, so a few other places pass too. The file may be another machine's.
 */
#pragma once

#include "base/arena.h"
#include "elf/object.h"

/*
 * Lists them in a file of extracted symbols, which has no code. For each executable segment: its ELF address
 * and its size, as 8 bytes each, then a bit for each of its bytes, set if a call may end with that byte.
 */
#define RETURN_SITES_SECTION ".wholestack.returns"

enum return_site {
    RETURN_SITE_UNKNOWN,
    RETURN_SITE_YES,
    RETURN_SITE_NO,
};

/* Whether a call instruction may end at `elf_address`. If not, it is no return address. */
bool object_follows_call(const struct object *program, uint64_t elf_address);

/* The same by the file's code, or else by its RETURN_SITES_SECTION. */
enum return_site return_site_at(const struct object *file, uint64_t elf_address);

/* Makes the contents of that section. There are none if `program` has no code that we can read. */
struct error *return_sites_extract(const struct object *program, struct arena *arena, struct bytes *section);
