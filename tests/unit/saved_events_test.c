#include "support.h"

#include "capture/saved_events.h"

static bool has(const struct saved_events *events, uint64_t owner)
{
    return saved_events_get(events, &(struct event_record){.owner = owner});
}

TEST(an_event_is_forgotten_once_two_sweeps_in_a_row_find_it_unused)
{
    const uint64_t always = 100, never = 200, at_times = 300;
    static const struct event_header header;
    static struct label_set labels;
    static struct stack stack;
    const struct sample sample = {.labels = {.header = &header, .set = &labels}, .stack = &stack};
    SCOPED(saved_events) struct saved_events events = {0};
    SCOPED(map) struct map used = {0};

    assert_ok(saved_events_put(&events, always, &sample));
    assert_ok(saved_events_put(&events, never, &sample));
    assert_ok(saved_events_put(&events, at_times, &sample));
    assert_true(map_put(&used, always, &used));
    assert_ok(saved_events_sweep(&events, &used));
    assert_true(has(&events, never));

    assert_true(map_put(&used, at_times, &used));
    assert_ok(saved_events_sweep(&events, &used));
    assert_false(has(&events, never));

    map_remove(&used, at_times);
    assert_ok(saved_events_sweep(&events, &used));
    assert_true(has(&events, always) && has(&events, at_times));
}

RUN_TESTS(T(an_event_is_forgotten_once_two_sweeps_in_a_row_find_it_unused))
