/* Reads back the profiles that report/pprof_writer.c writes. */
#pragma once

#include "recording/recording.h"

/* `file` is all of it, still compressed.
 * A profile that measures something else than the earlier ones is an error. */
struct error *pprof_read(struct bytes file, struct recording *recording);
