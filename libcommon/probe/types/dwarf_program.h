/*
 * One program's DWARF, opened for its types and its functions' parameters.
 *
 * A name is looked up as the probed code would see it: in its own unit first, and only then in all of them.
 * So two files may each have a private struct of one name, and most probes read a single unit.
 */
#pragma once

#include "base/map.h"
#include "dwarf/entry.h"
#include "dwarf/file.h"
#include "probe/types/calling.h"
#include "symbols/locator.h"

struct dwarf_name {
    Dwarf_Die die;
    const char *name; /* without namespaces */
    uint64_t scope;   /* a hash of the namespaces and classes around it */
    struct dwarf_name *next;
};

/* Types, enumerators and variables by name, except those that are local to a function. All zeros is an empty
 * one. */
struct name_index {
    bool is_read;
    struct map chains; /* by the hash of a name */
    struct arena arena;
};

/* The program as one unit sees it. */
struct dwarf_view {
    struct type_source source; /* first, so that a pointer to it points to this */
    struct dwarf_program *program;
    Dwarf_Die unit; /* `addr` is NULL in the view of the whole program */
    struct name_index names;
    struct spans functions;
};

struct dwarf_program {
    struct dwarf_file file;
    struct spans units;
    struct dwarf_view whole;
    struct map views;          /* by the offset of their unit */
    struct map types;          /* by the address of their entry */
    VECTOR(Dwarf_Die) records; /* a type's source_id is an index */
    struct arena arena;
};

/* Returns NULL if `object`, one of the module's files, has no usable DWARF. */
struct dwarf_program *dwarf_program_open(struct locator *locator, const struct module *module,
                                         const struct object *object);
void dwarf_program_free(struct dwarf_program *program);
DEFINE_AUTO(dwarf_program)

/* Returns the view from the code at `elf_address`, or that of the whole program if no unit describes it. */
struct dwarf_view *dwarf_program_view(struct dwarf_program *program, uint64_t elf_address);

bool dwarf_view_function(const struct dwarf_view *view, uint64_t elf_address, Dwarf_Die *function);

/* Returns the view's variable of that name that follows `previous`, or the first if that is NULL; or NULL. */
struct dwarf_name *dwarf_next_variable(struct dwarf_view *view, const char *name,
                                       struct dwarf_name *previous);

/* Replaces a record's declaration by its definition. False if there is none, or several that differ. */
bool dwarf_complete(struct dwarf_program *program, Dwarf_Die *record);

/* These return NULL if memory ran out: the type that an entry is, and the one that it has. */
const struct type *dwarf_type(struct dwarf_program *program, Dwarf_Die type);
const struct type *dwarf_type_of(struct dwarf_program *program, Dwarf_Die *die);

/* Returns how a parameter, or a function's result, is passed. */
struct abi_class dwarf_classify(struct dwarf_program *program, Dwarf_Die *die);

/* The `find_member` of every view. */
bool dwarf_find_member(struct type_source *source, const struct type *record, const char *name,
                       struct member *member, struct suggestion *near);
