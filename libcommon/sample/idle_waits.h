/* Tells a thread that waits for work from one that is held up in its work. In doubt, it is held up. */
#pragma once

#include "sample/sample.h"
#include "symbols/symbolizer.h"

/* `kind` is what the sample was blocked on. */
struct error *is_wait_for_work(struct symbolizer *symbolizer, const struct sample *sample,
                               enum wait_kind kind, bool *is_idle);
