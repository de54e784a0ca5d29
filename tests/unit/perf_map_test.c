#include "support.h"

#include "runtimes/perf_map/perf_map.h"

/* Returns how much was used. The copy has no byte to spare, so that the sanitizer sees any overrun. */
static size_t add_between(struct perf_map *map, const struct time_span *written, const char *text)
{
    const size_t size = strlen(text);
    AUTO_FREE uint8_t *copy = malloc(size);
    size_t used;

    for (size_t i = 0; i < size; i++)
        copy[i] = (uint8_t)text[i];
    assert_ok(perf_map_add(map, (struct bytes){copy, size}, written, &used));
    return used;
}

static size_t add(struct perf_map *map, const char *text)
{
    static const struct time_span long_ago = {1, 2};

    return add_between(map, &long_ago, text);
}

static const char *name_during(const struct perf_map *map, uint64_t address, uint64_t from, uint64_t until)
{
    const struct perf_name found = perf_map_find(map, address, (struct time_span){from, until});

    return found.is_ambiguous ? "(ambiguous)" : found.is_certain ? found.name : "(none)";
}

static const char *name_at(const struct perf_map *map, uint64_t address)
{
    return name_during(map, address, 1000, 1000);
}

TEST(an_entry_names_its_bytes_and_no_others)
{
    SCOPED(perf_map) struct perf_map map = {0};

    add(&map, "10 8 JS:*f a.js:1\n0x00000000000000A0\t0x10 void A.f(int)\r\n");
    assert_string_equal(name_at(&map, 0xf), "(none)");
    assert_string_equal(name_at(&map, 0x10), "JS:*f a.js:1");
    assert_string_equal(name_at(&map, 0x17), "JS:*f a.js:1");
    assert_string_equal(name_at(&map, 0x18), "(none)");
    assert_string_equal(name_at(&map, 0xaf), "void A.f(int)");
    assert_string_equal(name_at(&map, UINT64_MAX), "(none)");
}

TEST(half_a_line_is_left_for_later)
{
    SCOPED(perf_map) struct perf_map map = {0};

    assert_int_equal(add(&map, "10 8 f\n20 8 ha"), strlen("10 8 f\n"));
    assert_string_equal(name_at(&map, 0x20), "(none)");
}

TEST(lines_that_make_no_sense_are_passed_over)
{
    SCOPED(perf_map) struct perf_map map = {0};

    add(&map, "\n \n0x\n10\n10 8\n10 8 \n10 0 empty\n10 -8 negative\n10 8x joined\nzz 8 letters\n"
              "10 ffffffffffffffff wraps\n10000000000000010 8 wide\n20 8 sound\n");
    assert_int_equal(map.entry_count, 1);
    assert_string_equal(name_at(&map, 0x20), "sound");
}

TEST(each_byte_has_the_name_of_the_latest_entry_that_covered_it)
{
    SCOPED(perf_map) struct perf_map map = {0};
    unsigned latest[300] = {0};
    uint64_t seed = 1;

    for (unsigned entry = 1; entry <= 500; entry++) {
        const unsigned start = (unsigned)(next_random(&seed) % 250),
                       size = 1 + (unsigned)(next_random(&seed) % 50);
        char line[32];

        snprintf(line, sizeof(line), "%x %x %u\n", start, size, entry);
        add(&map, line);
        for (unsigned at = 0; at < ARRAY_SIZE(latest); at++) {
            if (at >= start && at < start + size)
                latest[at] = entry;
            assert_int_equal(strtoul(name_at(&map, at), NULL, 10), latest[at]);
        }
    }
}

TEST(a_reused_address_has_the_name_of_its_time_or_none_while_the_order_is_unknown)
{
    static const struct time_span written[] = {{10, 20}, {30, 40}, {50, 60}};
    SCOPED(perf_map) struct perf_map map = {0};

    add_between(&map, &written[0], "10 8 left\n18 8 right\n");
    add_between(&map, &written[1], "10 10 both\n");
    add_between(&map, &written[2], "10 8 brief\n10 8 both\n18 8 both\n");
    assert_string_equal(name_during(&map, 0x10, 15, 15), "(none)");
    assert_string_equal(name_during(&map, 0x10, 20, 30), "left");
    assert_string_equal(name_during(&map, 0x18, 20, 30), "right");
    assert_string_equal(name_during(&map, 0x10, 35, 35), "(ambiguous)");
    assert_string_equal(name_during(&map, 0x10, 25, 45), "(ambiguous)");
    assert_string_equal(name_during(&map, 0x10, 45, 45), "both");
    assert_string_equal(name_during(&map, 0x10, 55, 55), "(ambiguous)");
    assert_string_equal(name_during(&map, 0x18, 45, 65), "both");
}

RUN_TESTS(T(a_reused_address_has_the_name_of_its_time_or_none_while_the_order_is_unknown),
          T(an_entry_names_its_bytes_and_no_others), T(half_a_line_is_left_for_later),
          T(lines_that_make_no_sense_are_passed_over),
          T(each_byte_has_the_name_of_the_latest_entry_that_covered_it))
