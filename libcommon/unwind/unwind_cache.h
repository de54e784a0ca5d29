/* Finds the rule for each place in each module, from the best source that has one, and remembers it. */
#pragma once

#include "runtimes/go/unwind.h"
#include "runtimes/python/python_image.h"
#include "symbols/locator.h"

/* What is known about one place in the code. */
struct site {
    const struct rule *rule; /* NULL if there is none */
    enum go_role go_role;
    bool is_inferred; /* the rule comes from reading the code: check the caller that it gives */
    bool has_code;    /* we hold the file, so the next fields mean something */
    bool is_return_address;
    bool may_start_thread; /* then the rule is that of the thread that made it */
    bool is_synthetic;     /* nothing was called from here: the address was put on the stack by hand */
    bool callee_has_frame; /* the call before it goes to a function that, by its unwind data, keeps a frame
                              pointer */
};

struct unwind_cache;

/* `locator` must outlive the cache. */
struct error *unwind_cache_new(struct locator *locator, struct unwind_cache **result);
void unwind_cache_free(struct unwind_cache *cache);
DEFINE_AUTO(unwind_cache)

/* Never fails: where nothing is known, or memory ran out, the site is all zeros. */
const struct site *unwind_cache_site(struct unwind_cache *cache, const struct frame *frame);

/* Returns the evaluation loop of the Python interpreter in a module, or NULL if it has none. */
const struct python_evaluator *unwind_cache_python(struct unwind_cache *cache, const struct module *module);

/* Lets go of all that was read from a module's files. Its sites are no longer valid. */
void unwind_cache_forget(struct unwind_cache *cache, const struct module *module);
