#include "dwarf/functions.h"

#include "elf/elf_symbols.h"

/* Nothing can be skipped: a lambda's code is described inside a type, inside what may be a declaration. */
bool dwarf_index_functions(struct dwarf_file *file, const struct die *root, struct spans *spans)
{
    for (struct die_walk walk = {.die = *root}; die_walk_next(&walk);) {
        const struct die *die = &walk.die;

        if (die_tag(die) == DW_TAG_subprogram && (die_has(die, DW_AT_low_pc) || die_has(die, DW_AT_ranges)) &&
            !dwarf_file_add_spans(file, die, die->offset, spans))
            return false;
    }
    spans_sort(spans);
    return true;
}

static const char *string_of(const struct die *die, unsigned attribute)
{
    struct die holder;

    return die_integrate(die, attribute, &holder) ? die_string(&holder, attribute) : NULL;
}

const char *dwarf_function_name(const struct die *die)
{
    const char *linkage_name = string_of(die, DW_AT_linkage_name) ?: string_of(die, DW_AT_MIPS_linkage_name);

    if (linkage_name && !is_glibc_alias(linkage_name))
        return linkage_name;
    return string_of(die, DW_AT_name) ?: linkage_name;
}

static uint32_t number_or(const struct die *die, unsigned attribute, uint32_t fallback)
{
    struct die holder;
    uint64_t number;

    return die_integrate(die, attribute, &holder) && die_number(&holder, attribute, &number) &&
                   number <= UINT32_MAX
               ? (uint32_t)number
               : fallback;
}

/*
 * gcc may split a function in two and then inline the second part into the first. It records that as a call
 * from the function to itself, placed where the function is declared. A recursive call has a place of its
 * own, if only by its column.
 */
static bool is_reinlined_part(const struct die *die, const struct inlined_call *call,
                              const struct inlined_call *caller)
{
    return call->origin == caller->origin && call->line && call->line == number_or(die, DW_AT_decl_line, 0) &&
           number_or(die, DW_AT_call_column, 0) == number_or(die, DW_AT_decl_column, 0);
}

static struct inlined_call read_call(const struct die_walk *walk, size_t caller)
{
    const struct die origin = die_origin(walk->die);

    return (struct inlined_call){
        .offset = walk->die.offset,
        .origin = die_identity(&origin),
        .caller = (uint32_t)caller,
        .depth = (uint32_t)walk->depth,
        .file = number_or(&walk->die, DW_AT_call_file, UINT32_MAX),
        .line = number_or(&walk->die, DW_AT_call_line, 0),
    };
}

struct inline_tree *inline_tree_new(struct dwarf_file *file, const struct die *function)
{
    AUTO(inline_tree) struct inline_tree *tree = calloc(1, sizeof(*tree));
    struct die_walk walk = {.die = *function};
    size_t current = 0;

    if (!tree || !VECTOR_PUSH(&tree->calls, read_call(&walk, 0)))
        return NULL;
    tree->unit = function->unit;
    /* A nested function has a tree of its own. */
    for (size_t nested_at = SIZE_MAX; die_walk_next(&walk);) {
        if (walk.depth > nested_at)
            continue;
        nested_at = die_tag(&walk.die) == DW_TAG_subprogram ? walk.depth : SIZE_MAX;
        while (tree->calls.items[current].depth >= walk.depth)
            current = tree->calls.items[current].caller;
        if (die_tag(&walk.die) != DW_TAG_inlined_subroutine)
            continue;

        const struct inlined_call call = read_call(&walk, current);
        if (!is_reinlined_part(&walk.die, &call, &tree->calls.items[current])) {
            if (!VECTOR_PUSH(&tree->calls, call))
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

const char *inline_tree_name(const struct inline_tree *tree, size_t index)
{
    struct die die;

    return die_in_unit(tree->unit, tree->calls.items[index].offset, &die) ? dwarf_function_name(&die) : NULL;
}

size_t inline_tree_find(const struct inline_tree *tree, uint64_t elf_address)
{
    const struct code_span *span = spans_find(&tree->spans, elf_address, SPAN_LAST);

    return span ? span->owner : 0;
}
