/* A report in the form that the page's script reads. profile.js declares it, as Payload. */
#pragma once

#include "formats/format.h"

struct error *profile_json_append(const struct report *report, struct text *json);
