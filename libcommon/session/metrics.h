/* A run's own accounts, as a file in Prometheus's text format for node_exporter's textfile collector. */
#pragma once

#include "base/text.h"
#include "sample/pipeline.h"

/* One version of the file, while it is put together. */
struct metrics {
    struct text text;
    struct text labels; /* that every series has */
    const struct sample_type *type;
};

/* `path` tells the run's series from those of other runs of `tool`. */
struct metrics metrics_for(const char *tool, const char *path, const struct sample_type *type);
void metrics_deinit(struct metrics *metrics);

/* Each of these adds a family of one series. `name` gets a prefix; it is a counter if it ends in _total. */
void metrics_add(struct metrics *metrics, const char *name, const char *help, double value);

/* For a sum of the samples' values, which gets their unit as a label. */
void metrics_add_amount(struct metrics *metrics, const char *name, const char *help, uint64_t amount);

/* The same, with a series for each cause. */
void metrics_add_by_cause(struct metrics *metrics, const char *name, const char *help,
                          const char *const *causes, const uint64_t *amounts, size_t count);

/* Adds what was seen, reported, lost and truncated. If `is_census`, those start anew with each report. */
void metrics_add_accounts(struct metrics *metrics, const struct pipeline *pipeline, bool is_census);

/* Adds what this process takes of the machine. */
void metrics_add_usage(struct metrics *metrics);

/* Replaces the file, so that a reader finds one whole version or another. */
struct error *metrics_write(const struct metrics *metrics, const char *path);
