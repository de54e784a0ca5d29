/* Turns the location that DWARF gives a parameter at one address into a place,
 * if it is a sum of registers. */
#pragma once

#include "dwarf/entry.h"
#include "dwarf/file.h"
#include "elf/object.h"
#include "probe/types/scope.h"

/* One instruction of one function. */
struct pc_info {
    Dwarf_Die function;
    uint64_t elf_address;
    bool is_entry;
    bool is_in_prologue, is_in_epilogue;
    bool has_frame_pointer; /* in its body, as unoptimized code always has */
    bool frame_is_complete; /* the stack and frame pointers are as the prologue left them */
    struct place frame_address;
};

/* `program` has the code, and `file` has `function`. */
struct pc_info pc_info_at(const struct object *program, const struct dwarf_file *file, Dwarf_Die function,
                          uint64_t elf_address);

enum location_form {
    LOCATION_ABSENT,
    LOCATION_EXACT,  /* a constant, or from a list, which says for which instructions it holds */
    LOCATION_SINGLE, /* one for the whole function, which compilers take to start after the prologue */
};

struct location {
    enum location_form form;
    struct place place;
    bool needs_frame; /* it counts from a register that the prologue sets, and that does not hold here */
};

/* `size` is that of the parameter's type. */
struct location dwarf_locate(const struct pc_info *pc, Dwarf_Die *parameter, uint64_t size);
