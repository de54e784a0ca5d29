/* Reads back what formats/json.c writes, also after jq has indented it or made an array of it. */
#pragma once

#include "formats/recording.h"

/* Totals name the measure of weighted samples only if it is another. */
#define JSON_USUAL_MEASURE "off_cpu"

bool json_recognizes(struct bytes start);

/* `text` holds what has been read of the file so far. */
struct error *json_read(FILE *file, struct text *text, struct recording *recording);
