#include "support.h"

#include "languages/perf_map.h"

/* Returns how much was used. The copy has no byte to spare, so that the sanitizer sees any overrun. */
static size_t add(struct perf_map *map, const char *text)
{
    const size_t size = strlen(text);
    AUTO_FREE uint8_t *copy = malloc(size);
    size_t used;

    for (size_t i = 0; i < size; i++)
        copy[i] = (uint8_t)text[i];
    assert_ok(perf_map_add(map, (struct bytes){copy, size}, &used));
    return used;
}

static const char *name_at(const struct perf_map *map, uint64_t address)
{
    return perf_map_find(map, address) ?: "(none)";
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

RUN_TESTS(T(an_entry_names_its_bytes_and_no_others), T(half_a_line_is_left_for_later),
          T(lines_that_make_no_sense_are_passed_over),
          T(each_byte_has_the_name_of_the_latest_entry_that_covered_it))
