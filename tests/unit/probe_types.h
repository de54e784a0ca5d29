/* A few records, and a source of types that describes them as the C compiler laid them out. */
#pragma once

#include "probe_machine.h"

/* As a macro, so that a test can also give the text to the C compiler. */
#define REQUEST_DEFINITION        \
    struct point {                \
        short x;                  \
        unsigned char y;          \
    };                            \
    struct request {              \
        int id;                   \
        char method[4];           \
        char after_method;        \
        unsigned low : 3;         \
        int negative : 13;        \
        unsigned wide : 31;       \
        unsigned whole : 32;      \
        unsigned long narrow : 7; \
        _Bool flag : 1;           \
        long huge : 50;           \
        const char *path;         \
        struct request *next;     \
        struct point corners[4];  \
        double ratio;             \
    };

REQUEST_DEFINITION

enum {
    STATE_DONE = 7,
    STATE_FAILED = -2,
};

struct sock_common {
    int skc_hash;
    unsigned short skc_dport;
};

struct sock {
    long sk_first;
    struct sock_common common; /* known as __sk_common */
};

struct task_struct {
    int pid;
    char comm[16];
};

/* Also knows request_t, the two STATE_ constants, and struct opaque, which has no definition. */
struct type_source *probe_types_new(void);

/* Binds `name` as a pointer to the record with that tag, from the machine's kernel_types. */
struct binding *machine_bind_pointer(struct machine *machine, const char *name, const char *tag,
                                     const void *pointer);
