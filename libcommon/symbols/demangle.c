/*
 * Mangled names refer back to their own parts, so a short one can stand for gigabytes of text. libiberty's
 * callback interface hands the text over piece by piece, and we leave it by longjmp() when there is too much.
 * Its own guard for the stack stays on: like c++filt, it refuses a C++ name of over 1,024 bytes.
 */
#include "symbols/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "base/cleanup.h"

enum {
    MAX_DEMANGLED_SIZE = 16 << 10,
    MAX_CXX_NAME_SIZE = 1024, /* libiberty's own */
    MAX_CXX_PARTS = 64 << 10,
};

struct output {
    jmp_buf when_full;
    size_t size;
    char text[MAX_DEMANGLED_SIZE];
};

typedef int demangler(const char *name, int options, demangle_callbackref callback, void *context);

static void append(const char *piece, size_t size, void *context)
{
    struct output *output = context;

    if (size > sizeof(output->text) - output->size)
        longjmp(output->when_full, 1);
    if (size)
        memcpy(output->text + output->size, piece, size);
    output->size += size;
}

static bool attempt(demangler *run, const char *name, struct output *output)
{
    output->size = 0;
    if (setjmp(output->when_full))
        return false;
    return run(name, DMGL_PARAMS | DMGL_ANSI, append, output) && output->size;
}

/*
 * In a Rust v0 name, "FG" or "DG" starts a count of lifetimes. libiberty counts through them even where it
 * prints nothing, so a large one hangs it. No real count has two digits, but the same letters turn up in
 * identifiers and hashes. To tell which, try the name with a Z for that G, which is valid only in those.
 */
static bool has_sane_binders(const char *name, struct output *output)
{
    AUTO_FREE char *probe = strdup(name);
    bool changed = false;

    if (!probe)
        return false;
    for (char *at = probe + 1; (at = strchr(at, 'G')); at++) {
        if ((at[-1] == 'F' || at[-1] == 'D') && isalnum((uint8_t)at[1]) && isalnum((uint8_t)at[2])) {
            *at = 'Z';
            changed = true;
        }
    }
    return !changed || attempt(rust_demangle_callback, probe, output);
}

/* Counts each node of the tree against `budget`, once for each reference. False if that runs out. */
static bool fits(const struct demangle_component *part, size_t *budget)
{
    if (!part)
        return true;
    if (!*budget)
        return false;
    --*budget;
    switch (part->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_FIXED_TYPE:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
        return true;
    case DEMANGLE_COMPONENT_CTOR:
        return fits(part->u.s_ctor.name, budget);
    case DEMANGLE_COMPONENT_DTOR:
        return fits(part->u.s_dtor.name, budget);
    case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
        return fits(part->u.s_extended_operator.name, budget);
    case DEMANGLE_COMPONENT_LAMBDA:
    case DEMANGLE_COMPONENT_DEFAULT_ARG:
        return fits(part->u.s_unary_num.sub, budget);
    default:
        return fits(part->u.s_binary.left, budget) && fits(part->u.s_binary.right, budget);
    }
}

/* libiberty searches all of a parameter pack's pattern before it prints any, out of reach of the cap. */
static bool has_sane_packs(const char *name)
{
    if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ") && !strstr(name, "sP"))
        return true;
    if (strlen(name) > MAX_CXX_NAME_SIZE)
        return false;

    AUTO_FREE void *storage = NULL;
    const struct demangle_component *tree =
        cplus_demangle_v3_components(name, DMGL_PARAMS | DMGL_ANSI, &storage);
    size_t budget = MAX_CXX_PARTS;

    return tree && fits(tree, &budget);
}

const char *demangle(const char *name, struct arena *arena)
{
    struct output output;

    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return name;
    if (name[1] == 'R' && !has_sane_binders(name, &output))
        return name;
    /* Rust first: its legacy names are valid C++ too, but would keep their hash and their $LT$ escapes. */
    if (!attempt(rust_demangle_callback, name, &output) &&
        !(name[1] == 'Z' && has_sane_packs(name) && attempt(cplus_demangle_v3_callback, name, &output)))
        return name;
    return arena_copy(arena, output.text, output.size) ?: name;
}
