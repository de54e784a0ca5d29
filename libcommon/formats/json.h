/* The parts that our JSON records share. Each function appends to a line that is being built. */
#pragma once

#include "base/json_text.h"
#include "labels/labels.h"
#include "sample/numbered_stack.h"

/* The member "labels". */
void json_labels(struct text *line, const struct label_list *labels);

/* The members "frames", innermost first, and "truncated". */
struct error *json_stack(struct text *line, struct symbolizer *symbolizer,
                         const struct numbered_stack *stack);
