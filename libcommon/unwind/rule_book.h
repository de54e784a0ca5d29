/* Finds the rule for each place in each module, from the best source that has one, and remembers it. */
#pragma once

#include "runtimes/go/go_rules.h"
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
    bool is_planted;       /* nothing was called from here: the address was put on the stack by hand */
    bool callee_has_frame; /* the call before it goes to a function that, by its unwind data, keeps a frame
                              pointer */
};

struct rule_book;

/* `locator` must outlive the book. */
struct error *rule_book_new(struct locator *locator, struct rule_book **result);
void rule_book_free(struct rule_book *book);
DEFINE_AUTO(rule_book)

/* Never fails: where nothing is known, or memory ran out, the site is all zeros. */
const struct site *rule_book_site(struct rule_book *book, const struct frame *frame);

/* Returns the evaluation loop of the Python interpreter in a module, or NULL if it has none. */
const struct python_evaluator *rule_book_python(struct rule_book *book, const struct module *module);

/* Lets go of all that was read from a module's files. Its sites are no longer valid. */
void rule_book_forget(struct rule_book *book, const struct module *module);
