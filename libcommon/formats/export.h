/* Turns a report into the HTTP requests that a store of profiles accepts. */
#pragma once

#include "formats/format.h"

/* Pyroscope refuses a profile above 16,000 samples or 4 MiB, and gRPC a message above 4 MiB. */
enum {
    EXPORT_MAX_SAMPLES = 16000,
    EXPORT_FULL_SIZE = 3 << 20, /* a request takes no further sample once it has so many bytes */
};

/* Whether values are what is in use at the end of a report's time, and not what came about during it. */
static inline bool export_is_snapshot(const struct sample_type *type)
{
    return type->measure && has_prefix(type->measure, "inuse_");
}

struct export_request {
    struct text body;
    uint64_t value;    /* its part of the report's, in the unit of the accounts */
    uint64_t profiles; /* how many it holds, which is what OTLP's partial success counts */
};

NAMED_VECTOR(export_requests, struct export_request);

void export_requests_deinit(struct export_requests *requests);

struct export_protocol {
    const char *name;
    const char *path; /* to POST to, below the server's URL */
    const char *content_type;
    bool takes_gzip; /* as a Content-Encoding. The others' bodies hold compressed profiles already. */

    /* Appends the requests, each within the stores' default limits. A report with no rows has none. */
    struct error *(*encode)(const struct report *report, struct export_requests *requests);
};

extern const struct export_protocol otlp_protocol, pyroscope_protocol, parca_protocol;

/* Returns NULL if there is none. */
const struct export_protocol *export_protocol_named(const char *name);
