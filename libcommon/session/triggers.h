/* The conditions of --when, which are judged by what the kernel has counted over each second. */
#pragma once

#include "capture/target.h"

enum gauge {
    GAUGE_CPU, /* the targets' use of one CPU; or the whole system's of all */
    GAUGE_CPU_PRESSURE,
    GAUGE_MEMORY_PRESSURE,
    GAUGE_IO_PRESSURE,
    GAUGE_COUNT,
};

struct condition {
    const char *text; /* as typed; NULL if there is none on this gauge */
    double percent;
};

struct conditions {
    struct condition on[GAUGE_COUNT];
};

struct triggers;

/* Fails if the kernel lacks a gauge. What it is given must outlive the result. */
struct error *triggers_new(const struct conditions *conditions, const struct target *target,
                           const struct target_spec *spec, struct triggers **result);
void triggers_free(struct triggers *triggers);

/* Sets `met` to the text of a condition, if a second has just ended in which it held; else to NULL. */
struct error *triggers_poll(struct triggers *triggers, uint64_t now, const char **met);
