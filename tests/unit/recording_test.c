/* The readers of what was stored: folded text, raw frames, pprof, and a store's metadata. */
#include "base/gzip.h"
#include "formats/folded_reader.h"
#include "formats/pprof.h"
#include "store/store.h"
#include "support.h"

static void assert_bytes(struct bytes bytes, const char *expected)
{
    assert_int_equal(bytes.size, strlen(expected));
    assert_memory_equal(bytes.data, expected, bytes.size);
}

/* Writes each stack as "key=value... leaf... value|". */
static struct error *describe(void *text, struct sample *sample)
{
    if (label_set_find(sample->labels.set, "route"))
        text_append(text, "(route) ");
    VECTOR_FOR_EACH (frame, &sample->stack->frames) {
        if (frame->kind == FRAME_FILE)
            text_printf(text, "%s+%x ", frame->module->name, (unsigned int)frame_lookup_offset(frame));
        else
            text_printf(text, "%s ", ((const struct named_frame *)frame->offset)->physical.name);
    }
    text_printf(text, "%u|", (unsigned int)sample->weight.value);
    return NULL;
}

TEST(a_raw_frame_is_read_from_the_right)
{
    struct raw_frame frame;

    assert_true(raw_frame_parse(bytes_of_string("[a+0x1@ab] c++.so+0xFFFFffffffffffff@go:a/b-c]"), &frame));
    assert_bytes(frame.name, "a+0x1@ab] c++.so");
    assert_true(frame.offset == UINT64_MAX);
    assert_bytes(frame.key, "go:a/b-c");
}

TEST(other_frames_are_not_raw)
{
    static const char *const others[] = {"",
                                         "[",
                                         "[]",
                                         "[a+0x1]",
                                         "[a@ab]",
                                         "[a+0x@ab]",
                                         "[a+1@ab]",
                                         "[a+0xg@ab]",
                                         "[a+0x1@]",
                                         "[a+0x1@abc]",
                                         "[a+0x1@plt]",
                                         "a+0x1@ab",
                                         "[a+0x1@go:]",
                                         "[a+0x1@go:a b]",
                                         "[a+0x1@hash:ab]",
                                         "[a+0x10000000000000000@ab]",
                                         "[a+0x1@00112233445566778899aabbccddeeff0011223344]"};

    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        assert_false(raw_frame_parse(bytes_of_string(others[i]), &(struct raw_frame){0}));
}

TEST(a_folded_line_is_a_stack_and_its_last_number)
{
    static const struct {
        const char *text;
        enum line_kind kind;
        const char *stack;
        uint64_t count;
    } cases[] = {
        {"\xef\xbb\xbf"
         "a b;c \t 12 \r\n",
         LINE_STACK, "a b;c", 12},
        {"a 1 2", LINE_STACK, "a 1", 2},
        {"a 3.00", LINE_STACK, "a", 3},
        {"a 2.5", LINE_FRACTIONAL, "a", 3},
        {"a 9223372036854775807", LINE_STACK, "a", INT64_MAX},
    };
    static const char *const bad[] = {"a",
                                      "12",
                                      " 12",
                                      "a12",
                                      "a -1",
                                      "a 1,000",
                                      "a 1.000.000",
                                      "a 1e6",
                                      "a 9223372036854775808",
                                      "[a+0x1@ab] 1 2",
                                      "[a+0x1@ab] 1b;c 2"};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct folded_line line = folded_line_parse(bytes_of_string(cases[i].text));

        assert_int_equal(line.kind, cases[i].kind);
        assert_bytes(line.stack, cases[i].stack);
        assert_int_equal(line.count, cases[i].count);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(folded_line_parse(bytes_of_string(bad[i])).kind, LINE_BAD);
    assert_int_equal(folded_line_parse(bytes_of_string("\xef\xbb\xbf \r\n")).kind, LINE_BLANK);
}

TEST(a_lone_carriage_return_or_a_joined_file_starts_a_line)
{
    struct bytes text = bytes_of_string("a 1\rb 2\xef\xbb\xbf"
                                        "c 3\r\r\n");

    assert_bytes(text_take_line(&text), "a 1\r");
    assert_bytes(text_take_line(&text), "b 2");
    assert_bytes(text_take_line(&text), "\xef\xbb\xbf"
                                        "c 3\r\r\n");
    assert_int_equal(text.size, 0);
}

TEST(folded_frames_keep_their_offsets_and_labels_leave_the_root)
{
    SCOPED(text) struct text seen = {0};
    SCOPED(recording)
    struct recording recording = {.on_sample = describe, .context = &seen, .labels_leave_stack = true};
    const struct folded_line line =
        folded_line_parse(bytes_of_string("route=/a;operator=;[x+0x10@ab];[y+0x20@cd] 4"));

    assert_ok(folded_line_read(&line, &recording));
    assert_string_equal(text_string(&seen), "(route) y+20 x+10 operator= 4|");
}

/* By profile.proto. Its last byte is a location's id. */
/* clang-format off */
static const uint8_t profile[] = {
    0x32, 0, 0x32, 1, 'n', 0x32, 5, 'c', 'o', 'u', 'n', 't', 0x32, 2, '/', 'x', 0x32, 2, 'a', 'b', 0x32, 1, 'f',
    0x0a, 4, 0x08, 1, 0x10, 2,                               /* sample type */
    0x1a, 10, 0x08, 1, 0x10, 0x40, 0x20, 0x10, 0x28, 3, 0x30, 4, /* mapping: at 0x40, from offset 0x10 */
    0x2a, 4, 0x08, 1, 0x10, 5,                               /* function */
    0x22, 6, 0x08, 1, 0x10, 1, 0x18, 0x45,                   /* location: an address */
    0x22, 6, 0x08, 2, 0x22, 2, 0x08, 1,                      /* location: the function */
    0x12, 7, 0x0a, 2, 1, 2, 0x12, 1, 7,                      /* sample, packed */
    0x12, 4, 0x10, 3, 0x08, 2,                               /* sample, not packed */
};
/* clang-format on */

static struct error *read_profile(const uint8_t *bytes, size_t size, struct text *seen)
{
    SCOPED(recording) struct recording recording = {.on_sample = describe, .context = seen};
    AUTO_FREE char *file = NULL;
    size_t file_size;
    FILE *stream = open_memstream(&file, &file_size);

    assert_ok(gzip_write((struct bytes){bytes, size}, stream));
    fclose(stream);
    text_clear(seen);
    return pprof_read((struct bytes){(const uint8_t *)file, file_size}, &recording);
}

TEST(a_profile_gives_file_offsets_and_names)
{
    SCOPED(text) struct text seen = {0};

    assert_ok(read_profile(profile, sizeof(profile), &seen));
    assert_string_equal(text_string(&seen), "x+15 f 7|f 3|");
}

/* One sample of 5 "n" and 50 "size" in "bytes". */
static struct error *read_with_period(uint8_t period_name, uint8_t period, struct text *seen)
{
    /* clang-format off */
    const uint8_t bytes[] = {
        0x32, 0, 0x32, 1, 'n', 0x32, 5, 'c', 'o', 'u', 'n', 't', 0x32, 4, 's', 'i', 'z', 'e', 0x32, 5, 'b', 'y', 't', 'e', 's',
        0x0a, 4, 0x08, 1, 0x10, 2, 0x0a, 4, 0x08, 3, 0x10, 4, /* sample types */
        0x5a, 2, 0x08, period_name, 0x60, period,
        0x12, 4, 0x12, 2, 5, 50,
    };
    /* clang-format on */

    return read_profile(bytes, sizeof(bytes), seen);
}

TEST(a_profile_is_weighted_by_any_unit_unless_it_has_a_period)
{
    SCOPED(text) struct text seen = {0};

    assert_ok(read_with_period(3, 1, &seen));
    assert_string_equal(text_string(&seen), "50|");
    assert_ok(read_with_period(3, 10, &seen));
    assert_string_equal(text_string(&seen), "5|");
    /* As in a heap profile, where it is only the mean distance between samples. */
    assert_ok(read_with_period(3, 20, &seen));
    assert_string_equal(text_string(&seen), "50|");
}

/* As in Go's profiles of blocking. */
TEST(a_profile_whose_period_is_of_its_count_is_weighted)
{
    SCOPED(text) struct text seen = {0};

    assert_ok(read_with_period(1, 10, &seen));
    assert_string_equal(text_string(&seen), "50|");
}

TEST(a_damaged_profile_adds_nothing)
{
    SCOPED(text) struct text seen = {0};
    uint8_t copy[sizeof(profile)];
    uint64_t seed = 1;

    memcpy(copy, profile, sizeof(copy));
    copy[sizeof(copy) - 1] = 9;
    assert_fails_with(read_profile(copy, sizeof(copy), &seen), "damaged");
    assert_string_equal(text_string(&seen), "");
    for (size_t turn = 0; turn < 500; turn++) {
        memcpy(copy, profile, sizeof(copy));
        copy[turn % sizeof(copy)] = (uint8_t)next_random(&seed);

        AUTO(error) struct error *error = read_profile(copy, sizeof(copy) - turn % 3, &seen);
        assert_false(error && seen.chars.count);
    }
}

TEST(metadata_is_read_in_any_order_and_spacing)
{
    struct entry_state entry;

    assert_ok(entry_parse("{\n \"file_name\": \"\\\"format\\\": 9\", \"has_executable\" : true,\r\n"
                          " \"new\": \"format\", \"symbol_source\":\t\"gopclntab\", \"format\": 1}",
                          &entry));
    assert_true(entry.exists && entry.has_program);
    assert_int_equal(entry.rank, RANK_GOPCLNTAB);
}

TEST(damaged_metadata_is_no_entry_and_a_later_format_is_an_error)
{
    static const char *const damaged[] = {"",
                                          "<html>",
                                          "{\"format\":1}",
                                          "{\"symbol_source\":\"debug_info\"}",
                                          "{\"format\":1,\"symbol_source\":\"debug_i",
                                          "{\"format\":1,\"symbol_source\":\"debug_info2\"}"};
    struct entry_state entry;

    for (size_t i = 0; i < ARRAY_SIZE(damaged); i++) {
        assert_ok(entry_parse(damaged[i], &entry));
        assert_false(entry.exists);
    }
    assert_fails_with(entry_parse("{\"format\":2}", &entry), "upgrade");
}

RUN_TESTS(T(a_raw_frame_is_read_from_the_right), T(other_frames_are_not_raw),
          T(a_folded_line_is_a_stack_and_its_last_number),
          T(a_lone_carriage_return_or_a_joined_file_starts_a_line),
          T(folded_frames_keep_their_offsets_and_labels_leave_the_root),
          T(a_profile_gives_file_offsets_and_names), T(a_damaged_profile_adds_nothing),
          T(a_profile_is_weighted_by_any_unit_unless_it_has_a_period),
          T(a_profile_whose_period_is_of_its_count_is_weighted), T(metadata_is_read_in_any_order_and_spacing),
          T(damaged_metadata_is_no_entry_and_a_later_format_is_an_error))
