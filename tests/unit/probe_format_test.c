/* Formats, held against the C library's printf. */
#include "probe/message.h"
#include "probe_machine.h"

/* The formats are made up as the tests run. */
#pragma GCC diagnostic ignored "-Wformat-nonliteral"

static void check_integer(struct machine *machine, const char *format, bool is_long)
{
    static const int64_t values[] = {0, 1, -1, 200, 0x18000, INT32_MIN, 0x123456789abcdef, INT64_MIN};
    char probe[64], expected[64];

    snprintf(probe, sizeof(probe), "f \"%s\", arg1", format);
    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        machine->inputs[0] = (uint64_t)values[i];
        if (is_long)
            snprintf(expected, sizeof(expected), format, values[i]);
        else
            snprintf(expected, sizeof(expected), format, (int)values[i]);
        if (strcmp(machine_run(machine, probe), expected) != 0)
            fail_msg("%s gives '%s', not '%s'", format, text_string(&machine->message), expected);
    }
}

TEST(integers_print_as_printf_prints_them)
{
    static const char *const sizes[] = {"", "1", "7", "25", ".", ".0", ".5", "9.4", "3.12"};
    static const char *const lengths[] = {"hh", "h", "", "l", "ll", "z", "j", "t"};
    SCOPED(machine) struct machine machine = {0};

    machine_bind(&machine, "arg1", type_builtin("u64"), 0);
    for (size_t set = 0; set < 32; set++) {
        char flags[8] = "", format[32];

        for (size_t bit = 0, count = 0; bit < 5; bit++)
            if (set >> bit & 1)
                flags[count++] = "-0+ #"[bit];
        for (size_t size = 0; size < ARRAY_SIZE(sizes); size++) {
            for (size_t i = 0; i < 6 * ARRAY_SIZE(lengths); i++) {
                snprintf(format, sizeof(format), "[%%%s%s%s%c]", flags, sizes[size], lengths[i / 6],
                         "diuxXo"[i % 6]);
                check_integer(&machine, format, i / 6 >= 3);
            }
        }
    }
}

TEST(strings_characters_and_pointers_print_as_printf_prints_them)
{
    static const char format[] = "%s|%8s|%-8s|%.2s|%6.3s|%.0s|%c%3c%-3c|%p|%20p|%-20p|100%%";
    static const char word[] = "hello";
    SCOPED(machine) struct machine machine = {0};
    char probe[256], expected[256];

    machine_bind(&machine, "w", type_builtin("u64"), (uintptr_t)word);
    snprintf(probe, sizeof(probe), "f \"%s\" w, w, w, w, w, w, 'a', 'b', 0x163, w, w, w", format);
    snprintf(expected, sizeof(expected), format, word, word, word, word, word, word, 'a', 'b', 0x163,
             (const void *)word, (const void *)word, (const void *)word);
    assert_string_equal(machine_run(&machine, probe), expected);
}

TEST(a_format_takes_escapes_and_touching_conversions)
{
    SCOPED(machine) struct machine machine = {0};

    assert_string_equal(machine_run(&machine, "f \"\\\"%d%d\\\"\\t\\x41\\102\\\\ é\", 1, 2"),
                        "\"12\"\tAB\\ é");
    assert_string_equal(machine_run(&machine, "f \"%K %-9U|%p\", 0xab, 0xcd, 0"), "kernel_ab user_cd  |0x0");
}

TEST(control_characters_from_the_program_are_escaped)
{
    SCOPED(machine) struct machine machine = {0};

    machine_bind(&machine, "s", type_builtin("u64"), (uintptr_t)"é\033[2J\n\xff");
    assert_string_equal(machine_run(&machine, "f \"%s %c\", s, 7"), "é\\x1b[2J\\x0a\\xff \\x07");
}

static bool reread(void *context, uint64_t address, char *buffer, size_t size)
{
    snprintf(buffer, size, "%s", (const char *)context);
    return address == 0x5000;
}

TEST(a_string_that_was_not_resident_is_read_again)
{
    const struct vm_output output = {.faults = {FAULT_STRING_UNREADABLE, FAULT_STRING_UNREADABLE},
                                     .values = {0x5000, 0x6000}};
    const struct message_input input = {.output = &output,
                                        .strings = {(const uint8_t *)"junkjunkok\0!", 12},
                                        .string_slot_size = 4,
                                        .reread_string = reread,
                                        .context = "later"};
    struct message_values values = {0};
    AUTO(probe) struct probe *probe = NULL;
    SCOPED(text) struct text text = {0};

    assert_ok(probe_parse("f \"%s %s %s\", a, b, c", (struct parse_options){0}, &probe));
    assert_true(message_format(probe, &input, &text, &values));
    assert_string_equal(text_string(&text), "lat <unreadable memory> ok");
    assert_string_equal(text_string(&values.strings) + values.items[0].string, "lat");
    assert_int_equal(values.items[1].kind, VALUE_MISSING);
    text_deinit(&values.strings);
}

RUN_TESTS(T(integers_print_as_printf_prints_them),
          T(strings_characters_and_pointers_print_as_printf_prints_them),
          T(a_format_takes_escapes_and_touching_conversions),
          T(control_characters_from_the_program_are_escaped), T(a_string_that_was_not_resident_is_read_again))
