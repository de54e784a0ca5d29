/* The run of a tool that reads recordings:
 * from files, through an aggregate that names their frames, to a report. */
#pragma once

#include "session/options.h"

/* "-" is stdin. A line or file that cannot be read is reported, and the rest goes on; then `was_whole` is
 * false. With `filters` the text is copied, its raw frames named, and nothing is counted. */
struct error *reread_recordings(const struct options *options, const struct path_list *paths, bool filters,
                                bool *was_whole);
