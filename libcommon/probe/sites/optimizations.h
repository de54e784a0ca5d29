/* Warns of what compilers and linkers do that gives a probe too few calls, or too many: inlining and merging.
 */
#pragma once

#include "probe/sites/attachment.h"

/* Call it twice: large files are left until `after_run`, so that they do not hold up the start. */
struct error *optimizations_warn(struct locator *locator, const struct attachments *sites, bool after_run,
                                 struct text *warnings);
