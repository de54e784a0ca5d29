#include "support.h"

#include "bpf/runtimes/python_lines.h"

static uint32_t line_at(uint32_t minor, uint32_t first_line, struct bytes table, uint32_t offset)
{
    struct line_walk walk = {.minor = minor, .target = offset, .line = first_line};
    size_t used = 0;

    while (used < table.size && !line_walk_step(&walk, table.data[used++]))
        continue;
    return line_walk_result(&walk, used == table.size);
}

#define TABLE(...) ((struct bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})})

static bool take_number(FILE *stream, uint32_t *number)
{
    char word[16];

    if (fscanf(stream, "%15s", word) != 1)
        return false;
    *number = (uint32_t)strtoul(word, NULL, 10);
    return true;
}

static uint32_t next_number(FILE *stream)
{
    uint32_t number = 0;

    assert_true(take_number(stream, &number));
    return number;
}

TEST(every_instruction_of_real_modules_has_the_line_that_python_gives)
{
    AUTO(pipe) FILE *python = oracle("\"${PYTHON:-/usr/bin/python3}\" -I '%s/line_tables.py'", FIXTURES);
    static uint8_t table[1 << 16];
    size_t checked = 0;

    for (uint32_t minor; take_number(python, &minor);) {
        const uint32_t first_line = next_number(python), size = next_number(python);

        assert_in_range(size, 0, sizeof(table));
        for (uint32_t i = 0; i < size; i++)
            table[i] = (uint8_t)next_number(python);
        for (uint32_t i = 0, count = next_number(python); i < count; i++, checked++)
            assert_int_equal(line_at(minor, first_line, (struct bytes){table, size}, 2 * i),
                             next_number(python));
    }
    assert_true(checked > 5000);
}

TEST(until_3_9_a_change_follows_its_code_and_the_last_line_runs_on)
{
    const struct bytes table = TABLE(0, 1, 6, 2, 4, 0xff);

    assert_int_equal(line_at(9, 10, table, 4), 11);
    assert_int_equal(line_at(9, 10, table, 6), 13);
    assert_int_equal(line_at(9, 10, table, 500), 12);
}

TEST(in_3_10_a_change_comes_before_its_code_and_some_code_has_no_line)
{
    const struct bytes table = TABLE(6, 1, 2, 0x80, 4, 0xff);

    assert_int_equal(line_at(10, 10, table, 4), 11);
    assert_int_equal(line_at(10, 10, table, 6), 0);
    assert_int_equal(line_at(10, 10, table, 8), 10);
    assert_int_equal(line_at(10, 10, table, 12), 0);
}

TEST(a_number_that_never_ends_gives_no_line)
{
    uint8_t table[100] = {0x80 | 13 << 3};

    memset(table + 1, 0x7f, sizeof(table) - 1);
    assert_int_equal(line_at(11, 10, (struct bytes){table, sizeof(table)}, 0), 0);
}

RUN_TESTS(T(every_instruction_of_real_modules_has_the_line_that_python_gives),
          T(until_3_9_a_change_follows_its_code_and_the_last_line_runs_on),
          T(in_3_10_a_change_comes_before_its_code_and_some_code_has_no_line),
          T(a_number_that_never_ends_gives_no_line))
