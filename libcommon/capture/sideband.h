/* Reads perf's side-band records (forks, execs and executable mappings) from all CPUs, in time order. */
#pragma once

#include "capture/target.h"
#include "process/perf_record.h"

struct sideband;

/* `epoll` gets an event whenever a record arrives. It and `target` must outlive the result. */
struct error *sideband_open(const struct target *target, int epoll, struct sideband **result);
void sideband_free(struct sideband *sideband);
DEFINE_AUTO(sideband)

struct sideband_visitor {
    struct error *(*record)(void *context, const struct perf_record *record);
    /* A buffer filled up or a CPU came online, so records between these two times may be missing. */
    struct error *(*loss)(void *context, uint64_t from, uint64_t until);
    void *context;
};

/* Visits every record up to the present, which it returns in `horizon`. One thread at a time. */
struct error *sideband_drain(struct sideband *sideband, const struct sideband_visitor *visitor,
                             uint64_t *horizon);

/* Whether records arrived during the last drain. No descriptor will announce those again. */
bool sideband_has_waiting(const struct sideband *sideband);
