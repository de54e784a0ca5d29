/*
 * The table that Go's runtime makes its own tracebacks from (.gopclntab), for 64-bit Go 1.16 to 1.27.
 * Stripping cannot remove it. It has names, files, lines, inlined calls and the sizes of frames.
 *
 * A function ends where its frame sizes do, and not where the next one starts. So neither padding nor C code
 * that lies between Go functions is taken for Go. Damage costs the answers that depend on it, and no more.
 * Addresses are ELF addresses. Strings live as long as the table.
 */
#pragma once

#include "runtimes/go/image.h"

enum {
    GO_MAX_INLINE_DEPTH = 256, /* only a damaged table goes deeper */
};

struct go_function {
    const char *name;
    uint64_t start;
    uint64_t end;
    bool writes_sp; /* assembly that may move the stack pointer by more than go_table_frame_size() knows */
    struct bytes record; /* for the functions below */
};

/* A place in the source code. */
struct go_place {
    const char *function;
    const char *file; /* NULL if unknown */
    uint32_t line;    /* 0 if unknown */
    bool is_inlined;
    uint64_t call_site; /* if so, an address whose place is the call */
};

struct go_table;

/* Returns NULL if `object` is NULL or has no table that we can read. The object must outlive the table. */
struct go_table *go_table_new(const struct object *object);
void go_table_free(struct go_table *table);
DEFINE_AUTO(go_table)

/* Functions are numbered in order of address. */
size_t go_table_function_count(const struct go_table *table);

/* False for one that is damaged, or is not Go's. */
bool go_table_function(const struct go_table *table, size_t index, struct go_function *function);

/* Finds the function whose code holds `elf_address`. */
bool go_table_find(const struct go_table *table, uint64_t elf_address, struct go_function *function);

/* Finds how far the stack pointer is below where it was on entry to the function. */
bool go_table_frame_size(const struct go_table *table, const struct go_function *function,
                         uint64_t elf_address, uint32_t *size);

/* Finds the innermost place at an address. Damage may lead `call_site` in a circle, so bound the walk. */
bool go_table_place(const struct go_table *table, const struct go_function *function, uint64_t elf_address,
                    struct go_place *place);

/* Returns how many calls are inlined in a function; and the function that one of them calls, or NULL. */
size_t go_table_inlined_count(const struct go_table *table, const struct go_function *function);
const char *go_table_inlined_name(const struct go_table *table, const struct go_function *function,
                                  size_t index);

/* Whether compiled Go functions take arguments in registers: from Go 1.17 on x86-64, and 1.18 on arm64. */
bool go_table_has_register_arguments(const struct go_table *table);

/* Returns the table's bytes, for copying it. */
const struct go_image *go_table_image(const struct go_table *table);

/* These return where a function's inline tree lies and its size in bytes, and read those bytes. */
uint64_t go_table_calls(const struct go_table *table, const struct go_function *function,
                        uint64_t *elf_address);
bool go_table_read_calls(const struct go_table *table, uint64_t elf_address, void *buffer, size_t size);
