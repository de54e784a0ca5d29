/* Opens perf events on CPUs. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/vector.h"

NAMED_VECTOR(perf_events, int);

/* Returns a descriptor, or -1 and errno. */
int perf_event_open(const struct perf_event_attr *attributes, int pid, int cpu);

/* Opens the event on one CPU, or on each that is online if `only_cpu` is negative.
 * `purpose` goes in errors. */
struct error *perf_events_open(const struct perf_event_attr *attributes, int only_cpu, const char *purpose,
                               struct perf_events *events);

/* Closes them. */
void perf_events_deinit(struct perf_events *events);

uint32_t online_cpu_count(void);

/* Returns one more than the highest number that a CPU can have here. */
uint32_t possible_cpu_count(void);
