/* An ELF file that is being put together from the sections of others. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "elf/object.h"

struct draft_section {
    const char *name;
    GElf_Shdr header;
    struct bytes bytes; /* none for SHT_NOBITS */
};

/* All zeros is an empty one. What it points to must outlive it. */
struct elf_draft {
    VECTOR(struct draft_section) sections; /* from number 1 on */
    struct arena arena;
};

void elf_draft_deinit(struct elf_draft *draft);

/* Puts a section in the place of its namesake, or else at the end.
 * Returns its number; 0 if memory ran out. */
uint32_t elf_draft_put(struct elf_draft *draft, struct draft_section section);

/* Adds a section that holds one note. */
struct error *elf_draft_put_note(struct elf_draft *draft, const char *name, const char *owner, uint32_t type,
                                 struct bytes contents);

/* Writes it to `fd`, with the header and the loaded segments of `model`. */
struct error *elf_draft_write(struct elf_draft *draft, const struct object *model, int fd);
