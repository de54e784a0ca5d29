/* Finds the rule for each place in each module, from the best source that has one, and remembers it. */
#pragma once

#include "symbols/locator.h"
#include "unwind/rule.h"

/* What is known about one place in the code. */
struct site {
    const struct rule *rule; /* NULL if there is none */
    bool is_inferred;        /* the rule comes from reading the code: check the caller that it gives */
    bool has_code;           /* we hold the file, so the next field means something */
    bool is_return_address;
};

struct rule_book;

/* `locator` must outlive the book. */
struct error *rule_book_new(struct locator *locator, struct rule_book **result);
void rule_book_free(struct rule_book *book);
DEFINE_AUTO(rule_book)

/* Never fails: where nothing is known, or memory ran out, the site is all zeros. */
const struct site *rule_book_site(struct rule_book *book, const struct frame *frame);
