/* Names the raw frames in text that is no profile, such as trace's, and leaves every other byte as it is. */
#pragma once

#include "formats/recording.h"
#include "sample/numbered_stack.h"

/* Whether the lines from this one on are a waker's frames, which run from the outermost. */
bool filter_is_in_waker(struct bytes line, bool was_in_waker);

/*
 * Appends `line` to `result`. A frame that starts an indented line gets a line before it for each inlined
 * function; in a waker's stack, after it. What cannot be named stays raw. `frames` gets the ids of all raw
 * frames that were met.
 */
struct error *filter_line(struct bytes line, bool is_in_waker, struct recording *recording,
                          struct symbolizer *symbolizer, struct text *result, struct frame_numbers *frames);

/*
 * A first pass: interns the line's return addresses, with which the symbolizer checks that its files' offsets
 * fit. `above` carries the module of an indented frame to the next line, and is NULL at first.
 */
struct error *filter_preview_line(struct bytes line, struct recording *recording,
                                  struct symbolizer *symbolizer, const struct module **above);
