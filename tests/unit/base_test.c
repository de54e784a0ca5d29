#include "support.h"

#include <errno.h>

#include "base/interner.h"
#include "base/map.h"
#include "base/reader.h"
#include "base/text.h"

#define BYTES(...) ((struct bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})})

TEST(a_map_agrees_with_an_array_through_puts_and_removals)
{
    SCOPED(map) struct map map = {0};
    static char values[500];
    void *model[ARRAY_SIZE(values)] = {0};
    uint64_t seed = 1;

    for (int round = 0; round < 50000; round++) {
        const uint64_t key = next_random(&seed) % ARRAY_SIZE(model);

        assert_ptr_equal(map_get(&map, key), model[key]);
        if (next_random(&seed) % 2) {
            assert_true(map_put(&map, key, model[key] = &values[key]));
        } else {
            assert_ptr_equal(map_remove(&map, key), model[key]);
            model[key] = NULL;
        }
    }
}

TEST(an_interner_numbers_strings_in_order_of_arrival)
{
    SCOPED(interner) struct interner interner = {0};
    const char *first = interner_string(&interner, "");
    uint32_t id;

    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 1; i < 5000; i++) {
            assert_true(interner_add(&interner, &i, sizeof(i), &id));
            assert_int_equal(id, i);
        }
    }
    assert_ptr_equal(interner_string(&interner, ""), first);
    assert_false(interner_find(&interner, "absent", 6, &id));
}

TEST(a_reader_stays_failed_after_a_read_past_the_end)
{
    struct reader reader = reader_at(BYTES(1, 2, 3), 0);

    assert_int_equal(reader_u16(&reader), 0x0201);
    assert_int_equal(reader_u16(&reader), 0);
    assert_int_equal(reader_u8(&reader), 0);
    assert_true(reader.failed);
    assert_string_equal(bytes_string_at(BYTES('a', 'b'), 0), "");
    assert_string_equal(bytes_string_at(BYTES('a', 0), UINT64_MAX), "");
}

/* The examples are those of the DWARF 5 standard, section 7.6. */
TEST(a_reader_decodes_leb128)
{
    struct reader reader = reader_at(BYTES(0xb9, 0x64, 0x7e, 0xff, 0x00, 0xff, 0x7e, 0x80), 0);

    assert_int_equal(reader_uleb128(&reader), 12857);
    assert_int_equal(reader_sleb128(&reader), -2);
    assert_int_equal(reader_sleb128(&reader), 127);
    assert_int_equal(reader_sleb128(&reader), -129);
    assert_false(reader.failed);
    reader_uleb128(&reader);
    assert_true(reader.failed);
}

TEST(escaping_keeps_text_and_defuses_the_rest)
{
    static const char *const cases[][2] = {
        {"na\xc3\xafve \xe6\x97\xa5 \xf0\x9f\x94\xa5", "na\xc3\xafve \xe6\x97\xa5 \xf0\x9f\x94\xa5"},
        {"a\n\033[2J\x7f", "a\\x0a\\x1b[2J\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* the one-character CSI */
        {"cut \xe6\x97", "cut \\xe6\\x97"},  /* as the kernel cuts a thread's name */
        {"\xc0\xaf\xff", "\\xc0\\xaf\\xff"}, /* overlong, and never valid */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* a surrogate */
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        SCOPED(text) struct text text = {0};

        text_append_escaped(&text, cases[i][0]);
        assert_string_equal(text_string(&text), cases[i][1]);
    }
}

TEST(a_string_may_be_long_but_not_endless)
{
    static uint8_t table[2 * READER_MAX_STRING_SIZE];

    memset(table, 'x', sizeof(table) - 1);
    assert_int_equal(strlen(bytes_string_at((struct bytes){table, sizeof(table)}, READER_MAX_STRING_SIZE)),
                     READER_MAX_STRING_SIZE - 1);
    assert_string_equal(bytes_string_at((struct bytes){table, sizeof(table)}, READER_MAX_STRING_SIZE - 1),
                        "");
}

TEST(a_file_of_the_kernel_is_not_opened_but_a_link_through_proc_is_followed)
{
    AUTO_CLOSE int program = file_open_regular_in_root(-1, "/proc/self/exe");

    assert_true(program >= 0);
    assert_int_equal(file_open_regular_in_root(-1, "/proc/self/status"), -1);
    assert_int_equal(errno, EINVAL);
}

TEST(sorting_by_a_key_keeps_equal_items_in_order_whichever_of_its_bytes_vary)
{
    struct item {
        uint64_t place, key;
    };
    uint64_t seed = 1;

    for (int round = 0; round < 20; round++) {
        AUTO_VECTOR VECTOR(struct item) items = {0};
        const uint64_t mask = next_random(&seed) >> 3 * round, count = 500 + 100 * (uint64_t)round;
        uint64_t sum = 0;

        for (uint64_t i = 0; i < count; i++)
            assert_true(VECTOR_PUSH(&items, (struct item){i, next_random(&seed) & mask}));
        VECTOR_SORT_BY(&items, key);
        VECTOR_FOR_EACH (item, &items) {
            assert_true(item == items.items || item[-1].key < item->key ||
                        (item[-1].key == item->key && item[-1].place < item->place));
            sum += item->place;
        }
        assert_int_equal(sum, count * (count - 1) / 2);
    }
}

TEST(an_error_gathers_context_and_advice_and_keeps_its_code)
{
    AUTO(error)
    struct error *error = error_advise(error_context(error_errno(2, "open"), "step %d", 1), "retry");

    assert_string_equal(error->message, "step 1: open: No such file or directory; retry");
    assert_int_equal(error->code, 2);
}

RUN_TESTS(T(a_map_agrees_with_an_array_through_puts_and_removals),
          T(an_interner_numbers_strings_in_order_of_arrival),
          T(a_reader_stays_failed_after_a_read_past_the_end), T(a_reader_decodes_leb128),
          T(a_string_may_be_long_but_not_endless),
          T(a_file_of_the_kernel_is_not_opened_but_a_link_through_proc_is_followed),
          T(sorting_by_a_key_keeps_equal_items_in_order_whichever_of_its_bytes_vary),
          T(escaping_keeps_text_and_defuses_the_rest),
          T(an_error_gathers_context_and_advice_and_keeps_its_code))
