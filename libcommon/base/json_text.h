/* Writes JSON. Each function appends to a line that is being built. */
#pragma once

#include "base/text.h"

/* A quoted string, or null. JSON cannot hold a byte that is not UTF-8, so that reads \xNN once parsed. */
void json_string(struct text *line, const char *string);

/* Starts a member of the open object, up to its colon. */
void json_key(struct text *line, const char *key);

/* Whole members: a number; and a Unix time, given in nanoseconds and written in seconds. */
void json_number(struct text *line, const char *key, uint64_t number);
void json_time(struct text *line, const char *key, uint64_t time);

/* Puts a comma there, unless the open object or array is empty so far. */
void json_separate(struct text *line);
