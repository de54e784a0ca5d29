/* Keeps the tool's own CPU time within --max-cpu, by having BPF take only some of the ticks. */
#pragma once

#include "base/text.h"
#include "capture/sampler.h"

/* The owner fills in the first part. All zeros leaves the rate alone. */
struct governor {
    double limit;       /* as a share of one CPU */
    uint32_t *stride;   /* BPF's `sampling_stride` */
    uint64_t frequency; /* the full rate; 0 if samples are not taken by time */

    uint64_t checked_at;
    uint64_t cpu_time; /* of this process, by then */
    double balance;    /* the nanoseconds of it that were allowed and not used; negative for a debt */
    double exact_stride;
    uint32_t widest_stride;
    bool has_warned;
};

/* `percent` is 0 for no limit. */
struct governor governor_for(double percent, const struct sampling *sampling, uint32_t *stride);

/* To be called several times a second. Adds a line if the lowest rate is not low enough. */
void governor_poll(struct governor *governor, uint64_t now, struct text *warnings);

/* Returns the samples a second that each CPU gives now, or 0. */
double governor_rate(const struct governor *governor);

/* Appends, for the closing line, how far the rate was lowered, if it was. */
void governor_describe(const struct governor *governor, struct text *line);
