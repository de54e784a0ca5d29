#include "support.h"

#include "process/process_table.h"

static const struct module modules[8];
static const struct module *const first = &modules[0], *const second = &modules[1];

TEST(an_address_space_agrees_with_a_log_of_its_mappings)
{
    AUTO(address_space) struct address_space *space = address_space_new();
    struct mapping log[300];
    uint64_t seed = 2;

    for (uint64_t time = 0; time < ARRAY_SIZE(log); time++) {
        const uint64_t start = next_random(&seed) % 1000;

        log[time] = (struct mapping){.start = start,
                                     .end = start + 1 + next_random(&seed) % 60,
                                     .file_offset = next_random(&seed) % 50,
                                     .module = &modules[next_random(&seed) % ARRAY_SIZE(modules)]};
        assert_ok(address_space_map(space, &log[time], time));
    }
    for (int i = 0; i < 20000; i++) {
        const uint64_t address = next_random(&seed) % 1100, time = next_random(&seed) % ARRAY_SIZE(log);
        const struct mapping *expected = NULL;
        struct frame frame;

        for (uint64_t t = 0; t <= time; t++)
            if (address >= log[t].start && address < log[t].end)
                expected = &log[t];
        assert_int_equal(address_space_locate(space, address, false, time, &frame), expected != NULL);
        if (expected) {
            assert_ptr_equal(frame.module, expected->module);
            assert_int_equal(frame.offset, address - expected->start + expected->file_offset);
        }
    }
}

static struct mapping page_of(const struct module *module)
{
    return (struct mapping){.start = 0x1000, .end = 0x2000, .module = module};
}

static bool is_held[ARRAY_SIZE(modules)];

static void hold(const struct module *module)
{
    is_held[module - modules] = true;
}

static bool holds(const struct address_space *space, const struct module *module)
{
    memset(is_held, 0, sizeof(is_held));
    address_space_visit_modules(space, hold);
    return is_held[module - modules];
}

static const struct module *mapped_in(const struct address_space *space, uint64_t time)
{
    struct frame frame;

    address_space_locate(space, 0x1800, false, time, &frame);
    return frame.module;
}

TEST(a_replaced_file_is_let_go_once_no_event_and_no_fork_can_need_it)
{
    AUTO(address_space) struct address_space *space = address_space_new();
    const struct mapping old = page_of(first), new = page_of(second);

    assert_ok(address_space_map(space, &old, 10));
    struct address_space *child = address_space_fork(space, 15);
    assert_ok(address_space_map(space, &new, 20));
    assert_ok(address_space_forget(space, 30));
    assert_true(holds(child, first) && mapped_in(child, 30) == first);

    address_space_free(child);
    assert_ok(address_space_forget(space, 19));
    assert_true(holds(space, first) && mapped_in(space, 19) == first);
    assert_ok(address_space_forget(space, 30));
    assert_true(!holds(space, first) && !mapped_in(space, 19));
    assert_true(holds(space, second) && mapped_in(space, 20) == second);
}

TEST(what_a_fork_has_forgotten_is_not_taken_from_its_parent)
{
    AUTO(address_space) struct address_space *parent = address_space_new();
    const struct mapping inherited = page_of(&modules[2]), old = page_of(first), new = page_of(second);

    assert_ok(address_space_map(parent, &inherited, 1));
    AUTO(address_space) struct address_space *child = address_space_fork(parent, 5);
    assert_ok(address_space_map(child, &old, 10));
    assert_ok(address_space_map(child, &new, 20));
    assert_ok(address_space_forget(child, 30));
    assert_null(mapped_in(child, 15));
}

size_t __sanitizer_get_current_allocated_bytes(void); // NOLINT: the sanitizer's own name

#define assert_no_growth_since(bytes) \
    assert_in_range(__sanitizer_get_current_allocated_bytes(), 0, (bytes) + 32768)

TEST(a_long_line_of_forks_keeps_what_each_inherited_and_not_its_dead)
{
    const size_t before = __sanitizer_get_current_allocated_bytes();
    AUTO(address_space) struct address_space *root = address_space_new();
    AUTO(address_space) struct address_space *space = address_space_fork(root, 1);
    const struct mapping early = {.start = 0x5000, .end = 0x6000, .module = second};
    struct frame frame;

    for (uint64_t generation = 1; generation <= 5000; generation++) {
        const struct mapping own = page_of(&modules[generation / 10 % 8]), later = page_of(NULL);
        AUTO(address_space) struct address_space *parent = space;

        if (generation == 1 || generation % 10 == 0)
            assert_ok(address_space_map(parent, &own, generation * 10));
        space = address_space_fork(parent, generation * 10 + 1);
        assert_ok(address_space_map(parent, &later, generation * 10 + 2));
        assert_ptr_equal(mapped_in(space, generation * 10 + 3), own.module);
    }
    assert_no_growth_since(before);
    assert_ok(address_space_fill(root, &early));
    assert_true(address_space_locate(space, early.start, false, UINT64_MAX, &frame) &&
                frame.module == second);
}

TEST(endless_reloading_takes_no_more_memory_though_an_early_child_lives_on)
{
    const size_t before = __sanitizer_get_current_allocated_bytes();
    AUTO(address_space) struct address_space *space = address_space_new();
    const struct mapping inherited = page_of(&modules[2]);

    assert_ok(address_space_map(space, &inherited, 1));
    AUTO(address_space) struct address_space *child = address_space_fork(space, 2);
    for (uint64_t time = 100; time <= 20000; time++) {
        const struct mapping reloaded = page_of(&modules[time % 2]);

        assert_ok(address_space_map(space, &reloaded, time));
        if (time % 50 == 0)
            assert_ok(address_space_forget(space, time - 20));
    }
    assert_no_growth_since(before);
    assert_ptr_equal(mapped_in(child, 20000), &modules[2]);
    assert_ptr_equal(mapped_in(space, 19981), second);
    assert_null(mapped_in(space, 10001));
}

TEST(what_a_snapshot_lacks_is_gone_unless_it_was_mapped_again_meanwhile)
{
    AUTO(address_space) struct address_space *space = address_space_new();
    struct mapping reloaded = page_of(first), other = {.start = 0x5000, .end = 0x6000, .module = second};
    const struct mappings present = {.items = &other, .count = 1};

    assert_ok(address_space_map(space, &other, 1));
    assert_ok(address_space_map(space, &reloaded, 2));
    assert_ok(address_space_map(space, &reloaded, 15));
    assert_ok(address_space_retain(space, &present, 10, 20));
    assert_ptr_equal(mapped_in(space, 25), first);

    assert_ok(address_space_retain(space, &present, 30, 40));
    assert_true(mapped_in(space, 35) == first && !mapped_in(space, 45));
    assert_ok(address_space_forget(space, 50));
    assert_true(!holds(space, first) && holds(space, second));
}

TEST(a_file_that_was_read_after_its_mapping_had_ended_gives_way_to_its_placeholder)
{
    const struct module changing = {.placeholder = second};
    struct mapping mapping = page_of(&changing);

    for (uint64_t end = 15; end <= 25; end += 10) {
        AUTO(address_space) struct address_space *reloading = address_space_new();
        AUTO(address_space) struct address_space *execing = address_space_new();

        mapping.read_at = 20;
        assert_ok(address_space_map(reloading, &mapping, 10));
        assert_ok(address_space_map(execing, &mapping, 10));
        mapping.read_at = 30;
        assert_ok(address_space_map(reloading, &mapping, end));
        address_space_end(execing, end);
        assert_ptr_equal(mapped_in(reloading, 12), end < 20 ? second : &changing);
        assert_ptr_equal(mapped_in(execing, 12), end < 20 ? second : &changing);
        assert_ptr_equal(mapped_in(reloading, 40), &changing);
    }
}

static const struct module *mapped(const struct process_table *table, uint32_t pid, uint64_t time)
{
    struct frame frame;

    address_space_locate(process_table_find(table, pid, time), 0x1800, false, time, &frame);
    return frame.module;
}

#define APPLY(table, ...) assert_ok(process_table_apply(table, &(struct process_event){__VA_ARGS__}))

static void start_program(struct process_table *table, uint32_t pid, uint64_t time,
                          const struct module *module)
{
    APPLY(table, PROCESS_EXECED, pid, time, {0});
    APPLY(table, PROCESS_MAPPED, pid, time + 1, .mapping = page_of(module));
}

static void snapshot(struct process_table *table, uint32_t pid, uint64_t time, const struct module *module)
{
    const struct mapping mapping = page_of(module);

    assert_ok(process_table_fill(table, pid, time, &mapping, module != NULL));
}

TEST(a_child_has_what_its_parent_had_at_the_fork)
{
    SCOPED(process_table) struct process_table table = {0};

    start_program(&table, 7, 10, first);
    APPLY(&table, PROCESS_FORKED, 8, 20, .parent = 7);
    APPLY(&table, PROCESS_MAPPED, 7, 30, .mapping = page_of(second));
    APPLY(&table, PROCESS_EXECED, 8, 50, {0});
    assert_ptr_equal(mapped(&table, 8, 40), first);
    assert_ptr_equal(mapped(&table, 7, 40), second);
    assert_null(mapped(&table, 8, 60));
    assert_int_equal(process_table_snapshot_wanted(&table, 8, 40), 0);
}

TEST(a_reused_pid_inherits_nothing)
{
    SCOPED(process_table) struct process_table table = {0};

    start_program(&table, 7, 10, first);
    APPLY(&table, PROCESS_REPLACED, 7, 20, {0});
    assert_null(mapped(&table, 7, 30));
    snapshot(&table, 7, 40, second);
    assert_ptr_equal(mapped(&table, 7, 15), first);
    assert_ptr_equal(mapped(&table, 7, 30), second);
}

TEST(a_snapshot_says_nothing_of_the_time_before_a_newer_mapping)
{
    SCOPED(process_table) struct process_table table = {0};

    APPLY(&table, PROCESS_MAPPED, 7, 20, .mapping = page_of(second));
    snapshot(&table, 7, 30, second);
    assert_null(mapped(&table, 7, 10));
}

TEST(a_snapshot_that_an_exec_overtook_is_dropped)
{
    SCOPED(process_table) struct process_table table = {0};

    APPLY(&table, PROCESS_EXECED, 7, 20, {0});
    snapshot(&table, 7, 15, first);
    assert_null(mapped(&table, 7, 10));
    assert_null(mapped(&table, 7, 30));
}

TEST(the_child_of_an_unknown_parent_is_completed_by_the_parent_or_else_by_itself)
{
    SCOPED(process_table) struct process_table table = {0};

    APPLY(&table, PROCESS_FORKED, 8, 20, .parent = 7);
    APPLY(&table, PROCESS_FORKED, 6, 20, .parent = 5);
    assert_int_equal(process_table_snapshot_wanted(&table, 8, 25), 7);
    snapshot(&table, 7, 30, first);
    assert_ptr_equal(mapped(&table, 8, 25), first);
    assert_int_equal(process_table_snapshot_wanted(&table, 8, 25), 0);

    snapshot(&table, 5, 30, NULL);
    assert_int_equal(process_table_snapshot_wanted(&table, 6, 25), 6);
}

TEST(after_lost_events_nothing_is_trusted_until_a_fresh_snapshot)
{
    SCOPED(process_table) struct process_table table = {0};

    start_program(&table, 7, 10, first);
    APPLY(&table, PROCESS_EVENTS_LOST, 0, 20, .lost_until = 30);
    start_program(&table, 7, 24, first);
    assert_int_equal(process_table_snapshot_wanted(&table, 7, 27), 0);
    assert_int_equal(process_table_snapshot_wanted(&table, 7, 35), 7);
    snapshot(&table, 7, 40, second);
    assert_ptr_equal(mapped(&table, 7, 15), first);
    assert_null(mapped(&table, 7, 27));
    assert_ptr_equal(mapped(&table, 7, 35), second);
}

static bool only_8_exists(uint32_t pid)
{
    return pid == 8;
}

TEST(pruning_forgets_a_dead_parent_but_not_what_its_child_inherited)
{
    SCOPED(process_table) struct process_table table = {0};

    start_program(&table, 7, 10, first);
    APPLY(&table, PROCESS_FORKED, 8, 20, .parent = 7);
    for (uint64_t now = 100; now <= 400; now += 100)
        assert_ok(process_table_prune(&table, only_8_exists, now, now - 50));
    assert_int_equal(table.newest_by_pid.count, 1);
    assert_ptr_equal(mapped(&table, 8, 400), first);
}

RUN_TESTS(T(an_address_space_agrees_with_a_log_of_its_mappings),
          T(a_replaced_file_is_let_go_once_no_event_and_no_fork_can_need_it),
          T(what_a_fork_has_forgotten_is_not_taken_from_its_parent),
          T(a_long_line_of_forks_keeps_what_each_inherited_and_not_its_dead),
          T(endless_reloading_takes_no_more_memory_though_an_early_child_lives_on),
          T(what_a_snapshot_lacks_is_gone_unless_it_was_mapped_again_meanwhile),
          T(a_file_that_was_read_after_its_mapping_had_ended_gives_way_to_its_placeholder),
          T(a_child_has_what_its_parent_had_at_the_fork), T(a_reused_pid_inherits_nothing),
          T(a_snapshot_says_nothing_of_the_time_before_a_newer_mapping),
          T(a_snapshot_that_an_exec_overtook_is_dropped),
          T(the_child_of_an_unknown_parent_is_completed_by_the_parent_or_else_by_itself),
          T(after_lost_events_nothing_is_trusted_until_a_fresh_snapshot),
          T(pruning_forgets_a_dead_parent_but_not_what_its_child_inherited))
