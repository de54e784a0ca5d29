/* Builds a pprof profile sample by sample, for a file or for a store. */
#pragma once

#include "formats/dictionary.h"
#include "formats/format.h"

/* What a profile calls its values. */
struct pprof_types {
    const char *events;
    const char *period;
    bool has_duration;
};

struct pprof_writer {
    const struct report *report;
    struct dictionary dictionary;
    struct text profile;
};

/* Returns what files have. */
struct pprof_types pprof_types_of(const struct sample_type *type);

struct pprof_writer pprof_writer_begin(const struct report *report, struct pprof_types types);
void pprof_writer_deinit(struct pprof_writer *writer);

/* A `part` of the row with no duration has no time. */
struct error *pprof_writer_add(struct pprof_writer *writer, const struct aggregate_row *row,
                               const struct aggregate_tick *part);

/* Appends the profile to `packed`, compressed. */
struct error *pprof_writer_end(struct pprof_writer *writer, struct text *packed);
