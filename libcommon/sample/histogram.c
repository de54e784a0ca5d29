#include "sample/histogram.h"

#include <inttypes.h>

#include "base/json_text.h"

enum {
    ROWS = 64,
};

static const struct {
    const char *name;
    unsigned int percent;
} percentiles[] = {{"p50", 50}, {"p90", 90}, {"p99", 99}};

static unsigned int bucket_shift(size_t bucket)
{
    return (unsigned int)MAX(bucket / HISTOGRAM_STEPS, 1) - 1;
}

static uint64_t bucket_start(size_t bucket)
{
    return (uint64_t)(bucket - (size_t)bucket_shift(bucket) * HISTOGRAM_STEPS) << bucket_shift(bucket);
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        count += histogram->counts[i];
    return count;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned int percent)
{
    const uint64_t rank = (histogram_count(histogram) * percent + 99) / 100;
    size_t bucket = 0;

    for (uint64_t below = histogram->counts[0]; below < rank; below += histogram->counts[bucket])
        bucket++;
    return MIN(bucket_start(bucket) + (UINT64_C(1) << bucket_shift(bucket)) / 2, histogram->max);
}

void histogram_merge(struct histogram *to, const struct histogram *from, unsigned int bits)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        to->counts[histogram_bucket(bucket_start(i) >> bits)] += from->counts[i];
    to->total += from->total >> bits;
    to->max = MAX(to->max, from->max >> bits);
}

/* Returns how many rows there are, up to the last that is not empty. */
static size_t sum_rows(const struct histogram *histogram, uint64_t rows[ROWS])
{
    size_t count = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        const size_t row = ROWS - 1 - (size_t)__builtin_clzll(bucket_start(i) | 1);

        rows[row] += histogram->counts[i];
        if (histogram->counts[i])
            count = row + 1;
    }
    return count;
}

static uint64_t row_start(size_t row)
{
    return row ? UINT64_C(1) << row : 0;
}

static uint64_t row_end(size_t row)
{
    return UINT64_MAX >> (ROWS - 1 - row);
}

void histogram_append_rows(const struct histogram *histogram, const char *unit, struct text *text)
{
    static const char stars[] = "****************************************";
    uint64_t rows[ROWS] = {0}, largest = 1;
    const size_t count = sum_rows(histogram, rows);
    const bool is_wide = count > 32;
    const int digits = is_wide ? 20 : 10, bar = is_wide ? 20 : 40;

    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, rows[i]);
    if (count)
        text_printf(text, "%*s%-*s : count     distribution\n", digits - 5, "", digits + 9, unit);
    for (size_t i = 0; i < count; i++)
        text_printf(text, "%*" PRIu64 " -> %-*" PRIu64 " : %-8" PRIu64 " |%-*.*s|\n", digits, row_start(i),
                    digits, row_end(i), rows[i], bar, (int)(rows[i] * (uint64_t)bar / largest), stars);
}

void histogram_append_percentiles(const struct histogram *histogram, const char *unit, struct text *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
        text_printf(text, "%s = %" PRIu64 ", ", percentiles[i].name,
                    histogram_percentile(histogram, percentiles[i].percent));
    text_printf(text, "max = %" PRIu64 " %s, total: %" PRIu64 " %s, count: %" PRIu64 "\n",
                (uint64_t)histogram->max, unit, (uint64_t)histogram->total, unit, histogram_count(histogram));
}

void histogram_append_json(const struct histogram *histogram, struct text *line)
{
    uint64_t rows[ROWS] = {0};
    const size_t count = sum_rows(histogram, rows);

    json_number(line, "count", histogram_count(histogram));
    json_number(line, "total", histogram->total);
    for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
        json_number(line, percentiles[i].name, histogram_percentile(histogram, percentiles[i].percent));
    json_number(line, "max", histogram->max);
    json_key(line, "histogram");
    text_append(line, "[");
    for (size_t i = 0; i < count; i++) {
        if (!rows[i])
            continue;
        json_separate(line);
        text_append(line, "{");
        json_number(line, "from", row_start(i));
        json_number(line, "to", row_end(i));
        json_number(line, "count", rows[i]);
        text_append(line, "}");
    }
    text_append(line, "]");
}
