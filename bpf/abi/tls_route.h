/* The way from a thread pointer to a thread-local variable. */
#pragma once

#include <linux/types.h>

/* How the address of a thread-local variable is found. `slot` is one that the loader fills in. */
enum tls_model {
    TLS_ABSENT,
    TLS_FIXED,          /* `offset` from the thread pointer */
    TLS_OFFSET_IN_SLOT, /* initial-exec */
    TLS_DESCRIPTOR,
    TLS_INDEX_IN_SLOT,  /* global-dynamic: a module's number, and an offset in its block */
    TLS_MODULE_IN_SLOT, /* local-dynamic: the same, but with `offset` */
};

struct tls_route {
    enum tls_model model;
    __s64 offset;
    __u64 slot;
};
