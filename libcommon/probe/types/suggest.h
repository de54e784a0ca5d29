/* Finds, among names that exist, the one that the user most likely meant. */
#pragma once

#include "base/error.h"

/* Start with only `wanted` set. */
struct suggestion {
    const char *wanted;
    char best[128]; /* "" if nothing has come close */
    size_t distance;
};

/* Quick enough to be offered every symbol of the kernel. `suggestion` may be NULL. */
void suggestion_offer(struct suggestion *suggestion, const char *name);

/* Advises "did you mean ...?", or else `otherwise` unless that is NULL. Consumes `error`. */
NEW_ERROR struct error *suggestion_advise(const struct suggestion *suggestion, struct error *error,
                                          const char *otherwise);
