/*
 * What generic code asks of a language runtime. Each is a directory here, a row of the table in runtime.c
 * and, if BPF has to read it, a header in bpf/runtimes. libcommon/README.md has the recipe.
 */
#pragma once

#include "base/clock.h"
#include "process/process_table.h"
#include "symbols/source.h"
#include "unwind/unwind_cache.h"

/* Why something is missing from a report, and what would mend that. */
struct cause {
    const char *name; /* a key in JSON, so it keeps its spelling */
    const char *hint;
};

/* What BPF has to read in a process. */
enum coverage {
    COVERS_NOTHING,
    COVERS_STACKS,
    COVERS_LABELS, /* and perhaps stacks */
};

struct runtime_context {
    int proc;              /* a descriptor for /proc */
    bool wants_labels;     /* of applications */
    struct text *warnings; /* one a line */
};

/* Any member may be left out. */
struct runtime {
    struct cause truncations[ENDS_PER_RUNTIME]; /* see RUNTIME_END() */

    /* These two serve every file, whichever runtimes a run has in use. */
    const struct symbol_source *symbols;
    const struct runtime_unwinder *unwinder;

    /* Makes the `state` that the rest get, for one run. Without it, that is the context. */
    struct error *(*open)(const struct runtime_context *context, void **state);
    void (*close)(void *state);

    /* Once for each file that a target maps: fills in its part of `file`, with ELF addresses. */
    struct error *(*detect)(void *state, const struct module *module, struct runtime_info *file);
    /* Adds that to what BPF is told of a process which has the file loaded with `bias`. */
    enum coverage (*attach)(const struct runtime_info *file, uint64_t bias, struct runtime_info *process);
    /* Before a module is freed. */
    void (*forget)(void *state, const struct module *module);

    /* Decodes its section of a record, which may be empty, and puts those frames among the native ones. */
    struct error *(*merge)(void *state, struct bytes section, uint32_t max_frames, struct stack *stack);
    /* Gives generated code the names that it had all through `when`, or none. A stack may come here again.
     * `space` is NULL if it is not known. */
    struct error *(*name_generated)(void *state, uint32_t pid, const struct address_space *space,
                                    struct time_span when, struct stack *stack);

    /* Hears of each fork, exec and mapping. */
    struct error *(*on_process_event)(void *state, const struct process_event *event);
    /* Called ten times a second, and before each report. Lowers `due` to be called again by then. */
    struct error *(*poll)(void *state, bool is_for_report, uint64_t *due);
};

extern const struct runtime go_runtime, python_runtime, perf_map_runtime;

unwinder_lookup runtime_unwinder;

/* Returns the cause for a RUNTIME_END(). */
struct cause runtime_truncation(enum stack_end end);

/* The runtimes that a run has in use. All zeros is none. It must outlive the symbolizer that gets its frames.
 */
struct runtimes {
    struct runtime_context context;
    struct runtime_instance {
        enum runtime_id id;
        const struct runtime *ops;
        void *state;
    } items[RUNTIME_COUNT];
    size_t count;
};

/* `set` has a bit for each id. */
struct error *runtimes_init(struct runtimes *runtimes, uint32_t set, struct runtime_context context);
void runtimes_deinit(struct runtimes *runtimes);

/* Goes through those that have the member `operation`. */
#define FOR_EACH_RUNTIME(runtime, runtimes, operation)               \
    for (const struct runtime_instance *runtime = (runtimes)->items; \
         runtime < (runtimes)->items + (runtimes)->count; runtime++) \
        if (runtime->ops->operation)
