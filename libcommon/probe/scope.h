/* The names that an expression can use at one probe site, and where their values are. */
#pragma once

#include "bpf/bytecode.h"
#include "probe/type.h"

enum place_kind {
    PLACE_VALUE,    /* the sum is the value; bits above its type's size are garbage */
    PLACE_MEMORY,   /* the sum is the value's address, in `space` */
    PLACE_DATA_LOC, /* the sum is the address of a tracepoint's __data_loc word. The value is a pointer: the
                       record's address plus that word's low 16 bits */
    PLACE_NOWHERE,  /* using it is an error, for the reason `why` */
};

/* A sum: the constant, plus each term's input times its scale. A scale of 0 leaves the term out. */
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
    struct place place;
    enum vm_space pointees; /* where the pointers that are found in it point */
    bool at_entry; /* in a return probe: `place` holds at the function's entry, and the value is saved then */
    bool is_declared; /* a parameter or field of the function or event itself, which --list shows */
};

struct scope {
    VECTOR(struct binding) bindings;  /* of two with one name, the first counts */
    struct type_source *own_types;    /* the traced program's, or NULL; asked first */
    struct type_source *kernel_types; /* for $task too. Cheap until something is looked up */
    bool is_return;
    bool takes_signature; /* a signature's parameters are arg1, arg2, ... under other names and types */
    struct arena arena;
};

void scope_deinit(struct scope *scope);
