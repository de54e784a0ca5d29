/* Runs a BPF program at a steady rate on each CPU. */
#pragma once

#include <bpf/libbpf.h>

#include "base/text.h"
#include "capture/perf_event.h"
#include "capture/target.h"

struct sampling {
    uint64_t frequency; /* samples a second on each CPU */
    uint64_t period;    /* if not 0, overrides that: cycles per sample, or nanoseconds without a PMU */
    int cpu;            /* the only one; negative for all */
};

/* Returns about how many samples a second all CPUs give together. */
uint64_t sampling_rate(const struct sampling *sampling);

/*
 * The events are per CPU, and not per task, because a task's own clock never reaches its first tick in a
 * process that lives a few milliseconds. All zeros may be deinitialized.
 */
struct sampler {
    struct perf_events events;
    const struct bpf_program *program;
    const struct target *target;
    uint64_t opened; /* events, so far */
};

/* Sampling goes on until the sampler, which must not move, is deinitialized. */
struct error *sampler_init(struct sampler *sampler, const struct sampling *sampling,
                           const struct bpf_program *program, const struct target *target);
void sampler_deinit(struct sampler *sampler);

/* Starts sampling on the CPUs that have come online, and adds a line about what was missed there. */
struct error *sampler_follow_new_cpus(struct sampler *sampler, struct text *warnings);
