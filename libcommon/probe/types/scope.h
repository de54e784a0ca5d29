/* The names that an expression can use at one probe site, and where their values are. */
#pragma once

#include "bpf/abi/bytecode.h"
#include "probe/types/type.h"

struct dwarf_view;
struct locator;
struct user_site;

enum place_kind {
    PLACE_VALUE,    /* the sum is the value; bits above its type's size are garbage */
    PLACE_MEMORY,   /* the sum is the value's address, in `space` */
    PLACE_DATA_LOC, /* the sum is the address of a tracepoint's __data_loc word. The value is a pointer: the
                       record's address plus that word's low 16 bits */
    PLACE_NOWHERE,  /* using it is an error, for the reason `why` */
};

/* A location, as a sum: the constant, plus each term's input times its scale. Unused terms are 0. */
struct place {
    enum place_kind kind;
    enum vm_space space;
    int64_t constant;
    struct {
        uint32_t input; /* an enum vm_input */
        uint32_t scale;
    } terms[2];
    const char *why;
};

struct binding {
    const char *name; /* "arg1", "retval", "file"; also "args->fd" and "ctx->dx", as one name each */
    const struct type *type;
    const struct type *as_pointer; /* or NULL: what `->` takes it for, though `type` is an integer */
    struct place place;
    enum vm_space pointees; /* where the pointers that are found in it point */
    bool at_entry; /* in a return probe: `place` holds at the function's entry, and the value is saved then */
    bool is_declared; /* a parameter or field of the function or event itself, which --list shows */
};

/* A global variable of the probed file. */
struct global {
    const struct type *type; /* NULL if there is none of that name, or it cannot be used */
    const char *why_not;     /* or NULL; as a place's `why` */
    int64_t distance;        /* from the probe */
    bool is_indirect;        /* what is at that distance is its address */
};

/* There are too many to bind, so they are looked up by name. */
struct globals {
    struct error *(*find)(const struct globals *globals, const char *name, struct arena *arena,
                          struct global *global); /* NULL if the site has none */
    const struct user_site *site;
    struct locator *locator;
    struct dwarf_view *view; /* or NULL */
    struct binding origin;   /* the probe's address */
};

struct scope {
    VECTOR(struct binding) bindings;  /* of two with one name, the first counts */
    struct type_source *own_types;    /* the traced program's, or NULL; asked first */
    struct type_source *kernel_types; /* or NULL; for $task too. Cheap until something is looked up */
    struct globals globals;
    bool is_return;
    bool lacks_parameters; /* it is a user function's, and they were not found in DWARF */
    bool takes_signature;  /* a signature's parameters are arg1, arg2, ... under other names and types */
    struct arena arena;
};

void scope_deinit(struct scope *scope);

/* Adds a binding, with its own copy of the name. A NULL name or type means that memory ran out. */
struct error *scope_bind(struct scope *scope, struct binding binding);

/* Binds "argN" for N = `index` + 1 as a function's argument, which a return probe takes from the entry. */
struct error *scope_bind_argument(struct scope *scope, size_t index, struct place place,
                                  enum vm_space pointees);

/* Binds "retval". Unless it is a return probe, that is only to say why it cannot be used. */
struct error *scope_bind_result(struct scope *scope, struct place place, enum vm_space pointees);

/* Allows retval->member if `type`, which may be NULL, is a pointer. Otherwise it stays an integer. */
void scope_describe_result(struct scope *scope, const struct type *type);

/* Binds "ctx->ax" and the rest: to the registers, or nowhere if there is a reason `why_not`. */
struct error *scope_bind_registers(struct scope *scope, enum vm_space pointees, const char *why_not);

/* No two places that are nowhere are equal. */
bool place_equals(const struct place *a, const struct place *b);

static inline struct place place_of_input(uint32_t input)
{
    return (struct place){.kind = PLACE_VALUE, .terms = {{.input = input, .scale = 1}}};
}

static inline struct place place_plus(struct place place, uint64_t offset)
{
    place.constant = (int64_t)((uint64_t)place.constant + offset);
    return place;
}

static inline struct place place_in_memory(uint32_t input, int64_t offset, enum vm_space space)
{
    return (struct place){
        .kind = PLACE_MEMORY, .space = space, .constant = offset, .terms = {{.input = input, .scale = 1}}};
}

/* `why` is a clause that can follow "cannot use NAME: ". */
static inline struct place place_nowhere(const char *why)
{
    return (struct place){.kind = PLACE_NOWHERE, .why = why};
}
