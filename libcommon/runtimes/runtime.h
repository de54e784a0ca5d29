/*
 * What generic code asks of a language runtime. Each is a directory here, a row of the table in runtime.c
 * and, if BPF has to read it, a header in bpf/runtimes. libcommon/README.md has the recipe.
 */
#pragma once

#include "base/clock.h"
#include "base/name_patterns.h"
#include "bpf/abi/records.h"
#include "process/process_table.h"
#include "runtimes/frame_names.h"
#include "symbols/source.h"
#include "unwind/unwinder.h"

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

/* What a frame says of the wait below it, for --busy. The greatest in a stack decides. */
enum wait_sign {
    NO_SIGN,
    ON_CONDITION, /* idle, but a runtime builds its locks and sleeps from condition variables */
    IN_RUNTIME,
    IDLE,
    HELD_UP, /* by a lock or for an answer, though in the way that work is awaited */
};

/* A table of these ends with all zeros. */
struct wait_rule {
    enum wait_sign sign;
    const char *const *functions; /* patterns */
    const char *script;           /* that they must be in; or NULL */
    bool is_innermost;            /* among the frames that have a script */
};

struct runtime_context {
    int proc;          /* a descriptor for /proc */
    bool wants_labels; /* of applications */
    bool wants_thread_names;
    bool wants_lines;
    bool wants_inlines;
    bool is_always_on;     /* so what the run costs matters more than a process's last few events */
    struct text *warnings; /* one a line */
};

/* Any member may be left out. */
struct runtime {
    const char *name;                           /* of its frames, in reports */
    const char *frame_type;                     /* the same for OpenTelemetry's profile.frame.type; or NULL */
    struct cause truncations[ENDS_PER_RUNTIME]; /* see RUNTIME_END() */
    const char *sources[7];                     /* patterns for the names of its source files; then NULL */
    const char *program;               /* if BPF walks it: how its executable's name usually starts */
    const char *own_files[4];          /* how the names of its native libraries start; then NULL */
    const char *const *standard_names; /* how those of its standard library's functions start; then NULL */
    const struct wait_rule *wait_rules;
    const char *const *sleep_functions; /* patterns for those that sleep in a futex or a poll; or NULL */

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

    /* Goes before any guess of the unwinder's. BPF cannot repeat such a step, so it sends each of those
     * stacks. */
    generated_code_stepper *step;

    /* Decodes its section of a record, which may be empty, and puts those frames among the native ones. */
    struct error *(*merge)(void *state, struct bytes section, uint32_t max_frames, struct stack *stack);
    /* Gives generated code the names that it had all through `when`, or none. A stack may come here again.
     * `space` is NULL if it is not known. */
    struct error *(*name_generated)(void *state, uint32_t pid, const struct address_space *space,
                                    struct time_span when, struct stack *stack);
    /* Whether a perf map's name is for the physical function of a frame that this runtime named. If so, it
     * takes that one's place. */
    bool (*is_same_function)(const struct named_frame *frame, const char *map_name);

    /*
     * Appends the runtime's own name for the event's thread, in UTF-8, as of the event's time; nothing if it
     * is not certain. Called for each event, and again with a later time whenever BPF has counted more of the
     * same, so it has to be cheap, and to remember a thread that has just ended.
     */
    struct error *(*name_thread)(void *state, const struct event_header *event,
                                 const struct address_space *space, struct text *name);

    /* Returns where it keeps the frames that it has named. runtimes_reset() replaces that. */
    struct frame_names *(*names)(void *state);
    /* Whether frames that it keeps elsewhere are well on the way to their limit. */
    bool (*has_many_frames)(const void *state);
    /* From runtimes_reset(). Drops all that points to any runtime's names. If it keeps frames elsewhere, it
     * carries those over as frame_names_carry() does. */
    struct error *(*reset)(void *state, struct map *moves);

    /* Hears of each fork, exec and mapping. */
    struct error *(*on_process_event)(void *state, const struct process_event *event);
    /* Hears that the kernel has been given a name for a thread, before any later event of that thread. */
    void (*on_thread_named)(void *state, const struct process_event *event);
    /* Called ten times a second, and before each report. Lowers `due` to be called again by then. */
    struct error *(*poll)(void *state, bool is_for_report, uint64_t *due);
};

#define RUNTIME_POLL_INTERVAL (10 * MILLISECOND)
#define RUNTIME_YOUTH (3 * SECOND)

/* For the `poll` of a runtime that reads its processes. Nothing can be read once one has gone, so for a
 * second after it was `last_active`, events do not wait long. That takes most of the CPU time of a run at a
 * low rate, so one that is always on does it only while the process that was `last_found` is young. */
static inline void runtime_poll_soon(const struct runtime_context *context, uint64_t last_found,
                                     uint64_t last_active, uint64_t *due)
{
    const uint64_t now = clock_now();

    if (last_active && now < last_active + SECOND &&
        (!context->is_always_on || now < last_found + RUNTIME_YOUTH))
        *due = MIN(*due, now + RUNTIME_POLL_INTERVAL);
}

extern const struct runtime go_runtime, python_runtime, hotspot_runtime, v8_runtime, ruby_runtime,
    php_runtime, perf_map_runtime;

unwinder_lookup runtime_unwinder;

/* Asks the runtime that named the frame. `map_name` may be NULL. */
bool runtime_is_same_function(const struct named_frame *frame, const char *map_name);

/* Returns the set of those that read frames from a running process. */
uint32_t runtimes_with_own_frames(void);

/* Returns "native" for NO_RUNTIME, and the reverse for any name that no runtime has. */
const char *runtime_name(enum runtime_id id);
enum runtime_id runtime_named(const char *name);

const char *runtime_frame_type(enum runtime_id id);

/* Whether a file of that name is among the `own_files` of any. */
bool is_runtime_file(const char *name);

/* Whether the process's executable is named as the `program` of any. A hint, and no more. */
bool seems_to_need_walker(int proc, uint32_t pid);

/* These return its member of that name, which may be NULL. */
const char *const *runtime_standard_names(enum runtime_id id);
const char *const *runtime_sleep_functions(enum runtime_id id);
const struct wait_rule *runtime_wait_rules(enum runtime_id id);

/* For a frame whose recording gives only its source file; or only a title that ends in one, as do
 * "f [app.py]" and "f (app.py:3)". */
enum runtime_id runtime_of_source(const char *path);
enum runtime_id runtime_of_title(const char *title);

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

/* Whether a reset is due. Without any, a run of weeks would fill up with the names of programs long gone. */
bool runtimes_have_many_names(const struct runtimes *runtimes);

/*
 * Forgets all named frames but those in `moves`, which maps the address of each to itself on entry, and to
 * its new place on return. No symbolizer may hold any. After a failure, no frame may be used at all.
 */
struct error *runtimes_reset(const struct runtimes *runtimes, struct map *moves);

/* Goes through those that have the member `operation`. */
#define FOR_EACH_RUNTIME(runtime, runtimes, operation)               \
    for (const struct runtime_instance *runtime = (runtimes)->items; \
         runtime < (runtimes)->items + (runtimes)->count; runtime++) \
        if (runtime->ops->operation)
