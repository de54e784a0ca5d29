/* The labels that tell samples apart in a store of profiles. */
#pragma once

#include "labels/services.h"
#include "session/options.h"

/* All zeros is a fresh one. */
struct export_labels {
    struct label_set set;
    struct label_list all;
};

void export_labels_deinit(struct export_labels *labels);

/*
 * Fills `labels->set` with an event's process and service, and its trace. Of the rest it keeps those that
 * --labels names; or else all but the thread's and the CPU's number, which would only multiply samples.
 */
struct error *export_labels_pick(struct export_labels *labels, const struct options *options,
                                 struct services *services, struct event_labels *event);
