#include "dwarf/functions.h"

#include <dwarf.h>

#include "dwarf/entry.h"
#include "elf/elf_symbols.h"

/* Nothing can be skipped: a lambda's code is described inside a type, inside what may be a declaration. */
bool dwarf_index_functions(struct dwarf_file *file, Dwarf_Die *unit, struct spans *spans)
{
    for (struct dwarf_walk walk = {.die = *unit}; dwarf_walk_next(file, &walk, true);) {
        Dwarf_Die *die = &walk.die;

        if (dwarf_tag(die) == DW_TAG_subprogram &&
            (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)) &&
            !dwarf_file_add_spans(file, die, dwarf_dieoffset(die), spans))
            return false;
    }
    spans_sort(spans);
    return true;
}

const char *dwarf_function_name(const struct dwarf_file *file, Dwarf_Die *die)
{
    const char *linkage_name = dwarf_file_string(file, die, DW_AT_linkage_name)
                                   ?: dwarf_file_string(file, die, DW_AT_MIPS_linkage_name);

    if (linkage_name && !is_glibc_alias(linkage_name))
        return linkage_name;
    return dwarf_file_string(file, die, DW_AT_name) ?: linkage_name;
}

static uint32_t number_or(Dwarf_Die *die, unsigned attribute, uint32_t fallback)
{
    const uint64_t number = entry_number_or(die, attribute, fallback);

    return number > UINT32_MAX ? fallback : (uint32_t)number;
}

/*
 * gcc may split a function in two and then inline the second part into the first. It records that as a call
 * from the function to itself, placed where the function is declared. A recursive call has a place of its
 * own, if only by its column.
 */
static bool is_reinlined_part(Dwarf_Die *call, const struct inlined_call *caller)
{
    const uint32_t line = number_or(call, DW_AT_call_line, 0), column = number_or(call, DW_AT_call_column, 0);

    return entry_origin(*call).addr == caller->origin && line &&
           line == number_or(call, DW_AT_decl_line, 0) && column == number_or(call, DW_AT_decl_column, 0);
}

static bool add_call(struct inline_tree *tree, struct dwarf_file *file, struct dwarf_walk *walk,
                     size_t caller)
{
    const struct inlined_call call = {
        .function = dwarf_function_name(file, &walk->die),
        .origin = entry_origin(walk->die).addr,
        .caller = (uint32_t)caller,
        .depth = (uint32_t)walk->depth,
        .file = number_or(&walk->die, DW_AT_call_file, UINT32_MAX),
        .line = number_or(&walk->die, DW_AT_call_line, 0),
    };

    return VECTOR_PUSH(&tree->calls, call);
}

struct inline_tree *inline_tree_new(struct dwarf_file *file, Dwarf_Die *function)
{
    AUTO(inline_tree) struct inline_tree *tree = calloc(1, sizeof(*tree));
    struct dwarf_walk walk = {.die = *function};
    size_t current = 0;

    if (!tree || !add_call(tree, file, &walk, 0))
        return NULL;
    for (bool descend = true; dwarf_walk_next(file, &walk, descend);) {
        const int tag = dwarf_tag(&walk.die);

        descend = tag != DW_TAG_subprogram; /* a nested function has a tree of its own */
        while (tree->calls.items[current].depth >= walk.depth)
            current = tree->calls.items[current].caller;
        if (tag != DW_TAG_inlined_subroutine)
            continue;
        if (!is_reinlined_part(&walk.die, &tree->calls.items[current])) {
            if (!add_call(tree, file, &walk, current))
                return NULL;
            current = tree->calls.count - 1;
        }
        if (!dwarf_file_add_spans(file, &walk.die, current, &tree->spans))
            return NULL;
    }
    spans_sort(&tree->spans);
    return TAKE(tree);
}

void inline_tree_free(struct inline_tree *tree)
{
    if (!tree)
        return;
    free(tree->calls.items);
    free(tree->spans.items);
    free(tree);
}

size_t inline_tree_find(const struct inline_tree *tree, uint64_t elf_address)
{
    const struct code_span *span = spans_find(&tree->spans, elf_address, SPAN_LAST);

    return span ? span->owner : 0;
}
