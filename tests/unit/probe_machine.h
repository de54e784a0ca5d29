/* Parses, compiles and runs a probe on this process's own memory, with the interpreter that BPF uses. */
#pragma once

#include "probe/compile/compiler.h"
#include "support.h"

enum {
    MACHINE_STRING_SIZE = 32,
    MACHINE_FIRST_BUILTIN = 100, /* the value of builtin 0; the others count up from it */
};

struct machine {
    struct scope scope;
    struct parse_options options;
    uint64_t inputs[INPUT_COUNT];
    uint32_t input_count;
    struct bytes kernel; /* memory that SPACE_USER cannot read; $task points to it */

    /* For a return probe. The inputs are all zero by the time it returns. */
    void (*function)(void);
    bool misses_entry;
    uint64_t latency;

    struct text message;
};

/* Frees the scope's kernel_types too. */
void machine_deinit(struct machine *machine);

/* Binds `name` to a new input that holds `value`. Its pointers are the program's. */
struct binding *machine_bind(struct machine *machine, const char *name, const struct type *type,
                             uint64_t value);

struct error *machine_compile(const struct machine *machine, const char *text, struct compiled *compiled);

/* Leaves the event's message in `message`, or "rejected". */
struct error *machine_try(struct machine *machine, const char *text);

/* The same, for a probe that is right. */
const char *machine_run(struct machine *machine, const char *text);

/* Asserts that the error holds `message`, and that its caret marks exactly `marked`. Consumes it. */
void assert_blames(struct error *error, const char *marked, const char *message);
