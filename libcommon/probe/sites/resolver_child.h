/*
 * Runs an IFUNC's resolver. That is the target's code, so it runs in a child that has no privileges, none of
 * our files or environment, and little time. Addresses are ELF addresses. Running out of time is ETIME.
 */
#pragma once

#include "elf/object.h"

/* Loads the library, and calls the resolver. */
struct error *resolver_run_in_library(const struct object *object, uint64_t resolver,
                                      uint64_t *implementation);

/* A program cannot be loaded so. It is started, and killed when its own start-up has called the resolver. */
struct error *resolver_run_in_program(const struct object *object, uint64_t resolver,
                                      uint64_t *implementation);
