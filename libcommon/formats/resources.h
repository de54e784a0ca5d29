/* Sorts a report's rows by OpenTelemetry resource: where they come from, in the semantic conventions' words.
 */
#pragma once

#include "formats/format.h"

#define PID_KEY "process.pid"

struct resource_row {
    uint64_t resource; /* its index */
    struct aggregate_row row;
};

/* All zeros is an empty one. */
struct resources {
    VECTOR(struct label_set) attributes; /* of each; they always have a service name */
    VECTOR(struct resource_row) rows;    /* by resource; none has a weight of 0 */
};

void resources_deinit(struct resources *resources);

/* Without `by_process`, the processes of a service in one cgroup are one resource. */
struct error *resources_list(const struct report *report, bool by_process, struct resources *resources);

/* Whether a row's label is told by its resource. */
bool label_is_of_resource(const char *key);
