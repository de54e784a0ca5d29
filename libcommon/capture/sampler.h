/* Runs a BPF program at a steady rate on each CPU. */
#pragma once

#include <bpf/libbpf.h>

#include "capture/perf_event.h"

struct sampling {
    uint64_t frequency; /* samples a second on each CPU, unless ... */
    uint64_t period; /* ... this is not 0: then one sample per so many cycles, or nanoseconds without a PMU */
    int cpu;         /* the only one; negative for all */
};

/* Returns about how many samples a second all CPUs give together. */
uint64_t sampling_rate(const struct sampling *sampling);

/*
 * Sampling goes on until `events` are closed. They are per CPU, and not per task, because a task's own clock
 * never reaches its first tick in a process that lives a few milliseconds.
 */
struct error *sampler_attach(const struct sampling *sampling, const struct bpf_program *program,
                             struct perf_events *events);
