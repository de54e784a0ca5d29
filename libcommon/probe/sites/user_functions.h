/* Finds a module's functions by name, in every table that has names. DWARF is never opened. */
#pragma once

#include "probe/sites/user_sites.h"
#include "runtimes/go/pclntab.h"

struct user_function {
    const char *name; /* without a version */
    uint64_t start;   /* an ELF address; of the resolver, for an IFUNC */
    uint64_t size;    /* 0 if unknown */
    bool is_ifunc;
    bool is_go;
    bool go_uses_registers;
};

NAMED_VECTOR(user_functions, struct user_function);

/* Whether it is a .cold part, which the compiler moved out of a function and which is never called. */
bool user_function_is_fragment(const struct user_function *function);

struct function_query {
    struct locator *locator;
    const struct module *module;
    const struct go_table *go; /* the module's, or NULL */
    struct name_filter filter;
    const char *version; /* "@V1" or "@@V2", to pass only symbols of that one; else NULL */
    bool may_download;
    struct arena *names; /* takes the names of what is found */
};

/* Appends what passes the filter. A function appears once for each name and table that it has. */
struct error *user_functions_find(const struct function_query *query, struct user_functions *found);

/* In diagnostics.c: says what to probe instead, when none of `files` (at least one) has the spec's name. */
NEW_ERROR struct error *user_advice(struct locator *locator, const struct probe_spec *spec,
                                    const struct user_file_list *files);
