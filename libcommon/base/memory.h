/*
 * The limit on our own memory, whichever traced files and processes cause its use. It is the least of
 * --max-memory, `ulimit -m`, `-v` and `-d`, and half of the memory of the machine and of our cgroup.
 */
#pragma once

#include "base/error.h"

enum {
    MEMORY_CHECK_INTERVAL = 1 << 20, /* in bytes allocated; a check costs a few system calls */
};

/* Lowers the limit of this process to `size` bytes. */
void memory_set_limit(uint64_t size);

struct memory_limit {
    uint64_t size;
    uint64_t room;    /* what is left of it */
    const char *name; /* to follow "raise"; NULL if it is that of memory_set_limit(), or `ulimit -m` */
};

/* Returns the limit that leaves the least room. */
struct memory_limit memory_limit(void);

bool memory_has_room(uint64_t size);

/* Anonymous memory is resident and has no file behind it, so the kernel cannot reclaim it. */
bool memory_anonymous_exceeds(uint64_t size);

/* For input that is kept as it is read, and has grown from `before` to `after` bytes. Fails with ENOMEM. */
struct error *memory_check_growth(uint64_t before, uint64_t after);

/* The memory used by a table of stacks that will be reported. All zeros is an unused one. */
struct memory_budget {
    uint64_t used;
    bool is_spent; /* the rest of the limit is needed to symbolize the table and write it out */
};

void memory_budget_add(struct memory_budget *budget, uint64_t size);

/* Returns the limit under which the table could be `factor` times as large. */
uint64_t memory_budget_need(const struct memory_budget *budget, double factor);
