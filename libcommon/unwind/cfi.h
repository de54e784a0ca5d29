/*
 * Rules from DWARF call-frame information, in .eh_frame or .debug_frame.
 *
 * libdw could run these programs, but it makes room for as many registers as an instruction claims, and for
 * as many saved states as it asks: a dozen bytes cost gigabytes. Here a lookup takes no memory but its rule.
 */
#pragma once

#include "dwarf/call_frame.h"
#include "unwind/rule.h"

/* One section. All zeros is one that covers nothing. */
struct cfi {
    struct frame_section section;
    struct eh_frame_hdr index;
    VECTOR(struct fde_position {
        uint64_t start;
        uint64_t offset;
    })
    fdes;              /* our own index, if the linker made none */
    int64_t overspent; /* bytes of instructions run, beyond what the lookups so far were allowed */
};

/* The object must outlive the result. */
struct cfi cfi_from_eh_frame(const struct object *object);
struct cfi cfi_from_debug_frame(const struct object *object);
void cfi_deinit(struct cfi *cfi);

/* Returns the rule for `elf_address`, in `arena`; NULL if `cfi` does not cover it, or its budget is spent. */
const struct rule *cfi_rule(struct cfi *cfi, uint64_t elf_address, struct arena *arena);

/* Runs one FDE's instructions up to `elf_address`. Returns the rule, in `arena`; NULL if malformed. */
const struct rule *cfi_program_rule(const struct frame_section *section, const struct fde *entry,
                                    uint64_t elf_address, struct arena *arena);
