/* Finds the rule for each place in each module, from the best source that has one, and remembers it. */
#pragma once

#include "symbols/locator.h"
#include "unwind/jit_entry.h"
#include "unwind/rule.h"
#include "unwind/stack.h"

struct cursor;

enum step {
    STEP_FAILED,
    STEP_TAKEN,
    STEP_AT_ROOT,
};

/* What is known about one place in the code. */
struct site {
    const struct rule *rule; /* NULL if there is none */
    /* A runtime may set these three, where leaving the frame takes more than its rule. */
    enum step (*step)(struct cursor *cursor, const struct site *site);
    uint32_t role;              /* a runtime-defined class of the function */
    enum stack_end end_if_lost; /* the cause to report if the step fails; or 0 */
    bool is_watched;  /* a runtime wants its `step_in_runtime` called here, though there is unwind data */
    bool is_inferred; /* the rule comes from reading the code: check the caller that it gives */
    bool has_code;    /* the file is open, so the next fields are valid */
    bool is_return_address;
    bool may_start_thread; /* just after clone(): the rule holds only for the parent */
    bool is_synthetic;     /* pushed by the kernel or makecontext(), and not by a call */
    bool callee_has_frame; /* the preceding call's target keeps a frame pointer, by its CFI */
};

/* The instruction that a frame is executing. */
struct code_place {
    const struct frame *frame;
    const struct object *program;
    uint64_t elf_address;
};

/* A runtime's part in unwinding. */
struct runtime_unwinder {
    /* Returns what it needs of one file, or NULL if that has none of its code. */
    void *(*open)(const struct object *program);
    void (*close)(void *file);

    /* Is asked before the file's CFI. Leaves `site` unchanged if it has no rule. May be NULL. */
    void (*find_rule)(void *file, const struct code_place *place, struct arena *arena, struct site *site);

    /* For code that is in no file, when the frame pointer has failed. May be NULL. */
    enum step (*step_from_generated_code)(struct cursor *cursor);
};

/* Returns NULL for a runtime that has no such part. */
typedef const struct runtime_unwinder *unwinder_lookup(enum runtime_id id);

struct unwind_cache;

/* `locator` must outlive the cache. */
struct error *unwind_cache_new(struct locator *locator, unwinder_lookup *runtimes,
                               struct unwind_cache **result);
void unwind_cache_free(struct unwind_cache *cache);
DEFINE_AUTO(unwind_cache)

/* Never fails: where nothing is known, or memory ran out, the site is all zeros. */
const struct site *unwind_cache_site(struct unwind_cache *cache, const struct frame *frame);

const struct runtime_unwinder *unwind_cache_runtime(const struct unwind_cache *cache, enum runtime_id id);

/* Returns what a runtime's open() made of a module, or NULL. `module` may be NULL. */
void *unwind_cache_runtime_file(struct unwind_cache *cache, enum runtime_id id, const struct module *module);

/* Returns what the frame's file has of the JIT compilers of unwind/jit_entry.h. Never NULL. */
const struct jit_file *unwind_cache_jit_file(struct unwind_cache *cache, const struct frame *frame);

/* Frees all that was read from a module's files. Its sites are no longer valid. */
void unwind_cache_forget(struct unwind_cache *cache, const struct module *module);
