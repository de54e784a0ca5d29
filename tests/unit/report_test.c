#include "support.h"

#include "formats/format.h"
#include "runtimes/frame_names.h"
#include "sample/accounts.h"
#include "sample/accounts_text.h"

/* An aggregate over made-up kernel frames, whose names the test chooses. */
struct rig {
    struct key_list keys;
    struct symbolizer *symbolizer;
    struct aggregate *aggregate;
};

static const char *kernel_name(void *context, uint64_t address)
{
    static const char *const names[] = {"leaf+0x4/0x10", "caller+0x8/0x20 [kvm]", "leaf+0x9/0x10", "0x3"};

    (void)context;
    return names[address];
}

static void rig_init(struct rig *rig, size_t max_rows)
{
    static const char *keys[] = {"thread_name", "pid"};

    *rig = (struct rig){.keys = {.items = keys, .count = ARRAY_SIZE(keys)}};
    assert_ok(symbolizer_new(NULL, (struct kernel_namer){.name = kernel_name}, (struct naming_options){0},
                             &rig->symbolizer));
    assert_ok(
        aggregate_new(&(struct aggregate_options){.keys = &rig->keys, .max_rows = max_rows, .max_ticks = 4},
                      rig->symbolizer, &rig->aggregate));
}

static void rig_deinit(struct rig *rig)
{
    aggregate_free(rig->aggregate);
    symbolizer_free(rig->symbolizer);
}

/* Adds a stack of two frames: `leaf`, under "caller". */
static bool add(struct rig *rig, const char *thread, uint64_t leaf, uint64_t value)
{
    struct frame frames[] = {{.kind = FRAME_KERNEL, .offset = leaf}, {.kind = FRAME_KERNEL, .offset = 1}};
    const struct stack stack = {.frames = {.items = frames, .count = 2}, .kernel_count = 2};
    struct event_header header = {.pid = 42};
    enum aggregate_outcome outcome;

    snprintf(header.thread_name, sizeof(header.thread_name), "%s", thread);
    assert_ok(aggregate_add(rig->aggregate, &(struct event_labels){.header = &header}, &stack,
                            &(struct weight){.value = value}, &outcome));
    return outcome != AGGREGATE_FULL;
}

static void expect_report(const struct rig *rig, const struct format *writer, const char *expected)
{
    const struct report_style style = {.root = ROOT_DASHED,
                                       .frames = {.indent = "    ", .offset = true, .module = true},
                                       .count_indent = "        "};
    const struct report report = {.accounts = &(struct accounts){.type.events = "samples"},
                                  .aggregate = rig->aggregate,
                                  .symbolizer = rig->symbolizer,
                                  .style = style};
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    assert_ok(writer->write(&report, stream));
    fclose(stream);
    assert_string_equal(text, expected);
}

TEST(folded_lines_are_merged_sorted_and_harmless)
{
    SCOPED(rig) struct rig rig;

    rig_init(&rig, 10);
    add(&rig, "z\n", 0, 1);
    add(&rig, "a;b 7", 0, 2);
    add(&rig, "a;b 7", 2, 3);
    add(&rig, "", 3, 4);
    expect_report(&rig, &folded_format,
                  "[unnamed];caller;[kernel+0x3] 4\n"
                  "a:b_7;caller;leaf 5\n"
                  "z\\x0a;caller;leaf 1\n");
}

TEST(text_has_offsets_and_modules_and_the_largest_count_last)
{
    SCOPED(rig) struct rig rig;

    rig_init(&rig, 10);
    add(&rig, "a", 0, 9);
    add(&rig, "b", 2, 1);
    expect_report(
        &rig, &text_format,
        "\n    leaf+0x9 [kernel]\n    caller+0x8 [kvm]\n    -                b (42)\n        1\n"
        "\n    leaf+0x4 [kernel]\n    caller+0x8 [kvm]\n    -                a (42)\n        9\n\n");
}

TEST(a_full_aggregate_refuses_new_rows_and_goes_on_counting_old_ones)
{
    SCOPED(rig) struct rig rig;

    rig_init(&rig, 1);
    assert_true(add(&rig, "a", 0, 1));
    assert_false(add(&rig, "b", 0, 1));
    assert_false(add(&rig, "a", 2, 1));
    assert_true(add(&rig, "a", 0, 1));
    expect_report(&rig, &folded_format, "a;caller;leaf 2\n");
}

TEST(the_closing_line_never_rounds_a_gap_away)
{
    const struct accounts accounts = {.type.events = "samples",
                                      .seen = 100001,
                                      .reported = 100000,
                                      .frames = 5,
                                      .named_frames = 5,
                                      .lost[LOSS_TABLE_FULL] = 1,
                                      .ends = {[STACK_WHOLE] = 99998, [STACK_DEPTH_LIMIT] = 2}};
    SCOPED(text) struct text line = {0};

    accounts_describe(&accounts, &line);
    assert_string_equal(text_string(&line),
                        "100000 samples, 99.9% whole stacks, 100.0% of frames named, 1 lost (0.1%); "
                        "0.1% truncated (depth limit): raise --max-depth");
}

TEST(the_closing_line_says_when_a_run_has_had_too_many_names)
{
    SCOPED(frame_names) struct frame_names names = {0};
    SCOPED(rig) struct rig rig;
    SCOPED(accounts) struct accounts accounts = {.type.events = "samples"};
    SCOPED(text) struct text line = {0};

    rig_init(&rig, 1);
    for (uint32_t i = 1; i <= MAX_FRAME_NAMES + 1; i++) {
        const struct named_frame *named;
        uint32_t id;

        assert_ok(frame_names_add(
            &names, &(struct named_frame){.physical = {.name = "f", .file = "f.py", .line = i}}, &named));
        if (i < MAX_FRAME_NAMES)
            continue;

        const struct frame frame = frame_of_name(named);
        assert_ok(symbolizer_intern(rig.symbolizer, &frame, &id));
        assert_ok(accounts_add(&accounts, rig.symbolizer,
                               &(struct numbered_stack){.user = {&id, 1, STACK_WHOLE}}, &ONE_EVENT));
        accounts_describe(&accounts, &line);
        assert_int_equal(!!strstr(text_string(&line), "250000 names"), i > MAX_FRAME_NAMES);
    }
}

static void expect_hint(struct accounts accounts, enum stack_end end, const char *hint)
{
    SCOPED(text) struct text line = {0};

    accounts.type.events = "samples";
    accounts.seen = accounts.reported = accounts.ends[end] = 1;
    accounts_describe(&accounts, &line);
    assert_string_equal(strstr(text_string(&line), "): ") + strlen("): "), hint);
}

TEST(a_hint_asks_for_nothing_that_would_not_help)
{
    expect_hint((struct accounts){.needs.stack_bytes = 16 << 20}, STACK_SIZE_LIMIT,
                "raise --max-stack-size to 8M");
    expect_hint((struct accounts){.needs.stack_bytes = 16 << 20, .has_largest_copies = true},
                STACK_SIZE_LIMIT, "no more of a stack can be copied");
    expect_hint((struct accounts){.ran_out_of_memory = true}, STACK_NO_UNWIND_DATA,
                "the unwind data may not have fitted in memory");
}

static void add_at(struct rig *rig, uint64_t from, uint64_t until, uint64_t value)
{
    assert_true(add(rig, "main", 0, value));
    assert_ok(aggregate_add_time(rig->aggregate, (struct time_span){from * MILLISECOND, until * MILLISECOND},
                                 &(struct weight){.value = value}));
}

TEST(a_long_wait_takes_three_ticks_and_a_full_timeline_counts_the_rest)
{
    static const uint64_t expected[][3] = {
        {1000, 10, 4}, {1010, 490, 490}, {1500, 10, 3 + 7}, {1600, 10, 1 + 2}};
    SCOPED(rig) struct rig rig;

    rig_init(&rig, 1);
    add_at(&rig, 1006, 1503, 497);
    add_at(&rig, 1509, 1509, 7);
    add_at(&rig, 1600, 1600, 1);
    add_at(&rig, 1700, 1700, 50);
    add_at(&rig, 1601, 1601, 2);
    assert_int_equal(aggregate_tick_count(rig.aggregate), ARRAY_SIZE(expected));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        const struct aggregate_tick tick = aggregate_tick(rig.aggregate, i);

        assert_int_equal(tick.time, expected[i][0] * MILLISECOND);
        assert_int_equal(tick.duration, expected[i][1] * MILLISECOND);
        assert_int_equal(tick.value, expected[i][2]);
    }
    assert_int_equal(aggregate_off_timeline(rig.aggregate), 50);
    assert_int_equal(aggregate_row(rig.aggregate, 0).weight.value, 497 + 7 + 1 + 50 + 2);
}

RUN_TESTS(T(a_long_wait_takes_three_ticks_and_a_full_timeline_counts_the_rest),
          T(the_closing_line_says_when_a_run_has_had_too_many_names),
          T(folded_lines_are_merged_sorted_and_harmless),
          T(text_has_offsets_and_modules_and_the_largest_count_last),
          T(a_full_aggregate_refuses_new_rows_and_goes_on_counting_old_ones),
          T(the_closing_line_never_rounds_a_gap_away), T(a_hint_asks_for_nothing_that_would_not_help))
