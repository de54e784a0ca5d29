/*
 * The one stage between every source of samples and every sink. It filters, and keeps the accounts of
 * what was seen, filtered out and lost.
 */
#pragma once

#include <stdio.h>

#include "base/interner.h"
#include "labels/services.h"
#include "process/titles.h"
#include "sample/accounts.h"
#include "sample/wait_kinds.h"

/* All zeros lets everything pass. */
struct sample_filter {
    struct label_list conditions;
    const char *name_part;    /* that the thread's name must have */
    const char *message_part; /* the same for the message */
    uint64_t max_events;
};

/* What a sink has done with a sample. All zeros: it is held for the next report. */
struct receipt {
    enum loss loss;
    bool was_folded;                      /* some label's value into "(other)" */
    bool filled_timeline;                 /* it is the first that has no room there */
    const struct numbered_stack *printed; /* if it counts as reported already */
};

/* The first member of each kind of sink. */
struct sink {
    /* Before the first sample. `header` is the tool's first lines, for a format that has room for them. */
    void (*begin)(struct sink *sink, uint64_t time, const char *header, FILE *stream);
    struct error *(*add)(struct sink *sink, struct sample *sample, struct receipt *receipt);
    /* Before a report: enters what it holds with accounts_add(), and the limits that it would have needed. */
    struct error *(*settle)(struct sink *sink, struct accounts *accounts);
    /* `accounts` are those of the time that the report `covers`, which counts from 1970. */
    struct error *(*write)(struct sink *sink, const struct accounts *accounts, struct time_span covers,
                           FILE *stream);
    /* Drops the numbers of all frames, since the symbolizer is about to. NULL if it holds none: then that is
     * done now and then, not only after a report. */
    struct error *(*reset)(struct sink *sink);
    void (*free)(struct sink *sink);
    struct process_titles *titles; /* NULL unless the report shows them; the pipeline frees them */
    struct services *services;     /* NULL unless the samples are for a store; the same */
};

/* What a live source has counted since it began. */
struct source_totals {
    uint64_t counters[COUNTER_COUNT];
    uint64_t mapping_overflows;
};

enum {
    MAX_KEYS_NOTED = 1024,
};

/* Set the first four members and the accounts' type, and leave the rest zero. */
struct pipeline {
    const struct sample_filter *filter;
    struct symbolizer *symbolizer;
    struct sink *sink;     /* which it owns */
    struct text *warnings; /* one a line; may be NULL for a recording */
    struct accounts accounts;
    uint64_t unsettled[STACK_END_COUNT]; /* what the sink holds for the next report, by how its stacks end */
    struct interner label_keys;          /* that have come up */
    struct source_totals totals;
    struct wait_kinds wait_kinds;
};

void pipeline_deinit(struct pipeline *pipeline);

/* Whether the sample may pass, by as much of it as is filled in. So a source need not decode the rest. */
bool pipeline_wants(const struct pipeline *pipeline, struct sample *sample);

/* Whether it will let no more pass. */
bool pipeline_is_done(const struct pipeline *pipeline);

/* For a sample that BPF has counted as seen; and for one from a file, which nobody has. */
struct error *pipeline_add(struct pipeline *pipeline, struct sample *sample);
struct error *pipeline_add_recorded(struct pipeline *pipeline, struct sample *sample);

/* For a line of text that has had its frames named, and goes through no sink. One with no frames is only
 * seen. */
struct error *pipeline_add_printed(struct pipeline *pipeline, const struct numbered_stack *stack);

/* For what was seen, and could not be made into a sample. */
void pipeline_lose(struct pipeline *pipeline, enum loss loss, uint64_t value);

/* Adds to the tool counter numbered `index`. */
void pipeline_count(struct pipeline *pipeline, size_t index, uint64_t amount);

/* Enters what those have grown by. */
void pipeline_update(struct pipeline *pipeline, const struct source_totals *totals);

/* Before a report. If memory `ran_out`, all that is not accounted for was lost to that. */
struct error *pipeline_settle(struct pipeline *pipeline, bool ran_out);

/* After one, and now and then in a run that has none: forgets frames and files, so that they do not pile up.
 */
struct error *pipeline_reset(struct pipeline *pipeline);
