/* Keeps a histogram of the calls' times for each function and list of labels, and writes those. */
#pragma once

#include "session/timing.h"

struct latency_unit {
    const char *name;
    struct latency_scale scale;
    unsigned int bits; /* of a scaled time that are a fraction of the unit */
};

extern const struct latency_unit in_nanoseconds, in_microseconds, in_milliseconds;

struct latency_source {
    const struct timing *timing;
    const struct latency_unit *unit;
    bool by_function;
    struct histogram *in_kernel; /* BPF's own: one, or one for each function */
};

sink_opener latency_sink_open;

/* Before the run starts. What `source` points to must last until its end. */
void latency_sink_set_source(struct sink *sink, struct latency_source source);
