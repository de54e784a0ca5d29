#include "support.h"

#include "base/clock.h"
#include "formats/format.h"

#define TITLES \
    "\nPID     TID     THREAD           BLOCKED_US  SHARE    WAITS   MEAN_US    MIN_US    MAX_US TOP_LEAF\n"

enum leaf {
    PIPE_READ,
    FUTEX_WAIT,
    SCHEDULE,
};

/* An aggregate of waits at made-up kernel frames. */
struct rig {
    struct key_list keys;
    struct symbolizer *symbolizer;
    struct aggregate *aggregate;
};

static const char *kernel_name(void *context, uint64_t address)
{
    static const char *const names[] = {"pipe_read+0x4/0x10", "futex_wait+0x4/0x10", "schedule+0x4/0x10"};

    (void)context;
    return names[address];
}

static void rig_init(struct rig *rig)
{
    static const char *keys[] = {"thread_name", "tid", "pid"};

    *rig = (struct rig){.keys = {.items = keys, .count = ARRAY_SIZE(keys)}};
    assert_ok(symbolizer_new(NULL, (struct kernel_namer){.name = kernel_name}, (struct naming_options){0},
                             &rig->symbolizer));
    assert_ok(aggregate_new(&(struct aggregate_options){.keys = &rig->keys, .max_rows = 10}, rig->symbolizer,
                            &rig->aggregate));
}

static void rig_deinit(struct rig *rig)
{
    aggregate_free(rig->aggregate);
    symbolizer_free(rig->symbolizer);
}

static void add_wait(struct rig *rig, uint32_t tid, const char *name, enum leaf leaf, uint64_t microseconds)
{
    struct frame frames[] = {{.kind = FRAME_KERNEL, .offset = SCHEDULE},
                             {.kind = FRAME_KERNEL, .offset = leaf}};
    const struct stack stack = {.frames = {.items = frames, .count = 2}, .kernel_count = 2};
    const uint64_t length = microseconds * MICROSECOND;
    struct event_header header = {.pid = 7, .tid = tid};
    enum aggregate_outcome outcome;

    snprintf(header.thread_name, sizeof(header.thread_name), "%s", name);
    assert_ok(aggregate_add(rig->aggregate, &(struct event_labels){.header = &header}, &stack,
                            &(struct weight){.value = length, .events = 1, .min = length, .max = length},
                            &outcome));
    assert_int_equal(outcome, AGGREGATE_ADDED);
}

/* The run lasted 1,000 microseconds. */
static void expect_table(const struct rig *rig, const char *expected)
{
    const struct report report = {
        .aggregate = rig->aggregate, .symbolizer = rig->symbolizer, .end = MILLISECOND};
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    assert_ok(thread_format.write(&report, stream));
    fclose(stream);
    assert_string_equal(text, expected);
}

TEST(a_thread_sums_its_stacks_and_shows_the_leaf_with_most_time)
{
    SCOPED(rig) struct rig rig;

    rig_init(&rig);
    add_wait(&rig, 8, "worker", FUTEX_WAIT, 250);
    add_wait(&rig, 8, "worker", PIPE_READ, 150);
    add_wait(&rig, 8, "worker", PIPE_READ, 200);
    expect_table(&rig, TITLES
                 "7       8       worker                  600  60.0%        3       200       150       250 "
                 "pipe_read\n");
}

TEST(each_thread_and_name_has_a_row_and_the_worst_is_first)
{
    SCOPED(rig) struct rig rig;

    rig_init(&rig);
    add_wait(&rig, 8, "a", PIPE_READ, 5);
    add_wait(&rig, 9, "a", FUTEX_WAIT, 1000);
    add_wait(&rig, 8, "b\n", PIPE_READ, 30);
    expect_table(&rig, TITLES
                 "7       9       a                      1000 100.0%        1      1000      1000      1000 "
                 "futex_wait\n"
                 "7       8       b\\x0a                    30   3.0%        1        30        30        30 "
                 "pipe_read\n"
                 "7       8       a                         5   0.5%        1         5         5         5 "
                 "pipe_read\n");
}

TEST(with_no_waits_there_are_only_the_titles)
{
    SCOPED(rig) struct rig rig;

    rig_init(&rig);
    expect_table(&rig, TITLES);
}

RUN_TESTS(T(a_thread_sums_its_stacks_and_shows_the_leaf_with_most_time),
          T(each_thread_and_name_has_a_row_and_the_worst_is_first),
          T(with_no_waits_there_are_only_the_titles))
