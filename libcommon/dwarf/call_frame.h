/* The entries of .eh_frame and .debug_frame: which code each covers, and its call-frame instructions. */
#pragma once

#include "elf/object.h"

struct frame_section {
    struct bytes bytes; /* none if the file has no such section */
    uint64_t elf_address;
    uint8_t word_size;
    bool is_eh_frame;
};

/* Finds .eh_frame even without section headers. */
struct frame_section eh_frame_of(const struct object *object);
struct frame_section debug_frame_of(const struct object *object);

/* An FDE, with what it takes from its CIE. Positions of the readers are offsets in the section. */
struct fde {
    uint64_t start; /* ELF addresses */
    uint64_t end;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint8_t address_encoding;
    bool is_signal;
    struct reader initial_instructions;
    struct reader instructions;
};

/* Reads the entry at `offset`. False if it is a CIE, is damaged, or is that of a discarded function. */
bool fde_at(const struct frame_section *section, uint64_t offset, struct fde *entry);

/* Moves `offset` from one entry to the next. False at the end. */
bool fde_skip(const struct frame_section *section, uint64_t *offset);

/* Reads an ELF address in a DW_EH_PE_* encoding. */
uint64_t frame_read_address(const struct frame_section *section, struct reader *reader, uint8_t encoding);

/* The linker's sorted index of .eh_frame, from .eh_frame_hdr. */
struct eh_frame_hdr {
    struct bytes rows; /* none if there is no index, or it has an unusual form */
    uint64_t base;
};

struct eh_frame_hdr eh_frame_hdr_of(const struct object *object);

/* Finds the ELF address of the last entry that starts at or before `elf_address`. */
bool eh_frame_hdr_find(const struct eh_frame_hdr *index, uint64_t elf_address, uint64_t *entry_address);

struct function_range {
    uint64_t start; /* ELF addresses */
    uint64_t end;
};

/* Returns the longest stretch from the start of one entry of that index to the next. */
struct function_range eh_frame_widest_gap(const struct object *object);

NAMED_VECTOR(function_ranges, struct function_range);

/* Adds the ranges of the FDEs in .eh_frame and .debug_frame: function bounds that survive stripping. */
struct error *function_ranges_read(const struct object *object, struct function_ranges *ranges);

/* Returns the range that holds `elf_address`, or NULL. */
const struct function_range *function_ranges_find(const struct function_ranges *ranges, uint64_t elf_address);
