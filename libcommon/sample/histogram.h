/* Reads a histogram: percentiles from its fine buckets, and bcc's rows of powers of two. */
#pragma once

#include "base/text.h"
#include "bpf/abi/histogram.h"

uint64_t histogram_count(const struct histogram *histogram);

/* Returns the least value that `percent` of all do not exceed, within 3.2%; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned int percent);

/* Adds each value of `from`, divided by two to the power of `bits`, to `to`. */
void histogram_merge(struct histogram *to, const struct histogram *from, unsigned int bits);

/* Appends bcc's table, with `unit` as its title, such as "usecs". Nothing if it is empty. */
void histogram_append_rows(const struct histogram *histogram, const char *unit, struct text *text);

/* Appends a line with p50, p90, p99, the maximum, the total and the count. */
void histogram_append_percentiles(const struct histogram *histogram, const char *unit, struct text *text);

/* Appends the same as members of an open JSON object, and the rows that are not empty as "histogram". */
void histogram_append_json(const struct histogram *histogram, struct text *line);
