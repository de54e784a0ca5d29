#include "support.h"

#include "sample/histogram.h"

static void expect_rows(const struct histogram *histogram, const char *start, const char *end)
{
    SCOPED(text) struct text text = {0};

    histogram_append_rows(histogram, "usecs", &text);
    assert_true(has_prefix(text_string(&text), start));
    assert_string_equal(text_string(&text) + text.chars.count - strlen(end), end);
}

TEST(a_percentile_is_near_its_value_at_any_size)
{
    for (uint64_t value = 0; value < UINT64_MAX / 2; value += value / 37 + 1) {
        struct histogram histogram = {0};

        histogram_add(&histogram, value);
        histogram_add(&histogram, UINT64_MAX);
        assert_in_range(histogram_percentile(&histogram, 50), value - value / 32, value + value / 32);
        assert_int_equal(histogram_count(&histogram), 2);
    }
}

TEST(percentiles_are_by_nearest_rank_and_never_above_the_maximum)
{
    struct histogram histogram = {0};

    assert_int_equal(histogram_percentile(&histogram, 99), 0);
    for (uint64_t value = 1; value < 10; value++)
        histogram_add(&histogram, value);
    histogram_add(&histogram, 1024);
    assert_int_equal(histogram_percentile(&histogram, 50), 5);
    assert_int_equal(histogram_percentile(&histogram, 90), 9);
    assert_int_equal(histogram_percentile(&histogram, 99), 1024);
}

TEST(rows_are_laid_out_as_by_bcc)
{
    static const uint64_t values[] = {0, 4, 5, 7};
    struct histogram histogram = {0};

    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        histogram_add(&histogram, values[i]);
    expect_rows(&histogram,
                "     usecs               : count     distribution\n"
                "         0 -> 1          : 1        |*************                           |\n"
                "         2 -> 3          : 0        |                                        |\n",
                "         4 -> 7          : 3        |****************************************|\n");
    histogram_add(&histogram, UINT64_C(1) << 32);
    expect_rows(&histogram, "               usecs                         : count     distribution\n",
                "          4294967296 -> 8589934591           : 1        |******              |\n");
}

RUN_TESTS(T(a_percentile_is_near_its_value_at_any_size),
          T(percentiles_are_by_nearest_rank_and_never_above_the_maximum), T(rows_are_laid_out_as_by_bcc))
