/*
 * Estimates what probes cost their targets: the hits that BPF has counted, times the price of a trap on this
 * machine, plus the time of our own programs, which BPF samples.
 *
 * A share of time is that of the CPU that has paid most, since threads on other CPUs pay at the same time.
 */
#pragma once

#include "capture/probe_links.h"

/* All zeros is a run with no hits yet. Times are in nanoseconds. */
struct overhead {
    uint64_t total;   /* on all CPUs */
    uint64_t busiest; /* the sum, over the updates, of the most that one CPU has paid */

    struct probe_usage *usage; /* of each CPU, as of the last update */
    uint64_t prices[TRAP_KIND_COUNT];
    bool is_calibrated;
};

void overhead_deinit(struct overhead *overhead);

/* Once the probes have their places: tells each of the plan's sites which traps a hit of it stands for. */
void overhead_assign_traps(struct plan *plan);

/* Adds the hits since the last update. */
struct error *overhead_update(struct overhead *overhead, struct probe_links *links);
