/* The run of a tool that reads recordings:
 * from files, through an aggregate that names their frames, to a report. */
#pragma once

#include "sample/selection.h"
#include "session/options.h"

struct rereading_request {
    struct path_list paths;      /* "-" is stdin */
    struct path_list base_paths; /* to compare them with */
    struct selection selection;
    const char *sample_type; /* NULL for each pprof file's default */
    bool is_viewing; /* so only raw frames are named unless symbols are given, and no stacks is a warning */
    bool filters;    /* the text is copied, its raw frames named, and nothing is counted */
};

/* Returns the defaults of such a tool. */
struct options options_for_recordings(const char *tool);

/* A line or file that cannot be read is reported, and the rest goes on; then `was_whole` is false. */
struct error *reread_recordings(const struct options *options, const struct rereading_request *request,
                                bool *was_whole);
