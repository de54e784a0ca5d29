/* What has been read of the running V8s: their functions, and their compiled code. */
#pragma once

#include "base/hash.h"
#include "runtimes/frame_names.h"
#include "runtimes/runtime.h"
#include "runtimes/v8/heap.h"

#define STACK_V8_FRAME RUNTIME_END(RUNTIME_V8, 0)

enum {
    V8_MAX_INLINE_DEPTH = 64,
    V8_NO_POSITION = -1,
    V8_NO_INLINING = -1,
};

struct v8_function {
    struct v8_shared shared;
    const char *name;
    const char *file;                /* NULL if its script has no name */
    const struct named_frame *frame; /* with no line, and nothing inlined; NULL until it is needed */
};

/* A function, at a character of its script. */
struct v8_place {
    struct v8_function *function;
    int32_t position;
};

enum v8_code_kind {
    V8_CODE_STUB, /* of the interpreter, copied */
    V8_CODE_REGEXP,
    V8_CODE_BASELINE,
    V8_CODE_MAGLEV, /* these two optimize */
    V8_CODE_TURBOFAN,
};

struct v8_code {
    enum v8_code_kind kind;
    uint64_t start, end; /* of its instructions */
    uint64_t digest;     /* of its first bytes */
    uint64_t checked_at;
    uint64_t valid_from; /* when it was found in the place of other code; or 0 */
    bool replaces_own;   /* that was of the same function */

    /* The rest is for optimized code. */
    uint64_t id;    /* counts the compilations of an isolate */
    uint64_t exits; /* to the deoptimizer, which come last; else `end` */
    struct v8_function *function;
};

/* Its tables serve all processes, so their keys come from v8_key(). All zeros is an empty one. */
struct v8_cache {
    struct arena arena;
    size_t size;
    struct map functions;
    struct map scripts;      /* where their lines start */
    struct map code;         /* by each aligned address that was looked up in it */
    struct map frame_states; /* of built-ins */
    struct map frames;       /* named ones, by the place in compiled code or in bytecode */
};

/* A process, at one event. */
struct v8_process {
    struct v8_heap heap;
    uint64_t id;
    uint64_t time;
    struct bytes closures;     /* as BPF found them */
    bool has_dropped_closures; /* for lack of room */
    const struct runtime_context *context;
    struct v8_cache *cache;
    struct frame_names *names;
    struct decoder *decoder;
};

static inline uint64_t v8_key(const struct v8_process *process, uint64_t first, uint64_t second)
{
    return hash_bytes((uint64_t[]){process->heap.pid, process->id, first, second}, 4 * sizeof(uint64_t));
}

/* Leaves it empty. */
void v8_cache_deinit(struct v8_cache *cache);

/* Between two events: forgets all if there is too much. It is read again as needed. */
void v8_cache_make_room(struct v8_cache *cache);

/* Keeps a copy of `item` in one of the cache's tables, and returns it; or NULL. */
void *v8_cache_put(struct v8_cache *cache, struct map *table, uint64_t key, const void *item, size_t size);

/* functions.c. All of these return NULL, or V8_NO_POSITION, for what is not certain. */

/* Looks up a closure that was on the stack at the event. */
const struct v8_shared *v8_shared_of_closure(const struct v8_process *process, uint64_t closure);

/* `shared` may be NULL. */
struct v8_function *v8_find_function(struct v8_process *process, const struct v8_shared *shared);

/* Returns the function of a SharedFunctionInfo that is there now. */
struct v8_function *v8_function_at(struct v8_process *process, uint64_t shared);

/* Returns the Script, or `undefined` for a built-in; 0 if the function is no longer where it was. */
uint64_t v8_script_of(const struct v8_heap *heap, const struct v8_shared *shared);

static inline bool v8_is_builtin(const struct v8_shared *shared)
{
    return shared->literal_id < 0;
}

static inline bool v8_is_same_function(const struct v8_shared *a, const struct v8_shared *b)
{
    return a->script_id == b->script_id && a->literal_id == b->literal_id;
}

/* `places` go from the innermost inlined function to the physical one. */
const struct named_frame *v8_name_places(struct v8_process *process, const struct v8_place *places,
                                         size_t count);
const struct named_frame *v8_name_function(struct v8_process *process,
                                           struct v8_function *function); /* which may be NULL */
const struct named_frame *v8_name_other(struct v8_process *process, const char *name);

/* positions.c */

/* An entry of a table of source positions. */
struct v8_position {
    int32_t position;
    int32_t inlining; /* which inlined call it is in */
};

struct v8_position v8_position_unpack(uint64_t bits);

/* Finds the last entry at or before `offset` in the code, and the first after it. Returns how many of the two
 * there are; 0 if the table is empty or starts later. */
size_t v8_positions_around(struct bytes table, uint64_t offset, struct v8_position around[2]);

int32_t v8_bytecode_position(struct v8_process *process, const struct v8_function *function, uint64_t offset);

/* Returns 0 if it is not known. */
uint32_t v8_line(struct v8_process *process, struct v8_place place);

/* `saved_offset` is the word in which the frame has its place in the bytecode. */
const struct named_frame *v8_name_interpreted(struct v8_process *process, struct v8_function *function,
                                              uint64_t saved_offset);

/* code.c and inlining.c */

/* Returns the code whose instructions hold `address`, or NULL. */
const struct v8_code *v8_find_code(struct v8_process *process, uint64_t address);

/* Returns the Code object, which may move, of the instructions at `start`. */
uint64_t v8_code_object(const struct v8_heap *heap, uint64_t start);

/* The fields of DeoptimizationData, and of each of its entries. */
enum v8_deopt_field {
    DEOPT_TRANSLATIONS,
    DEOPT_LITERALS = 2,
    DEOPT_OPTIMIZATION_ID = 5,
    DEOPT_SHARED,
    DEOPT_INLININGS,
    DEOPT_EXITS,
    DEOPT_FIRST_ENTRY = 11,
    DEOPT_ENTRY_TRANSLATION = 1,
    DEOPT_ENTRY_PC,
    DEOPT_ENTRY_SIZE,
};

static inline uint64_t v8_deopt_field(const struct v8_heap *heap, uint64_t data, enum v8_deopt_field field)
{
    return v8_element(heap, data, field + (field < DEOPT_LITERALS ? 0 : heap->build->release->deopt_shift));
}

const struct named_frame *v8_name_optimized(struct v8_process *process, const struct v8_code *code,
                                            uint64_t address, bool after_call);

/* unwind_x86_64.c: as a generated_code_stepper. */
bool v8_step(struct v8_process *process, struct cursor *cursor, struct runtime_frame *result);
