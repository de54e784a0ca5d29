/* Reads back the profiles that formats/pprof.c writes. */
#pragma once

#include "formats/recording.h"

/* Judges by a file's first few KiB. */
bool pprof_may_start_with(struct bytes start);

/* `file` is all of it, compressed or not.
 * A profile that measures something else than the earlier ones is an error. */
struct error *pprof_read(struct bytes file, struct recording *recording);
