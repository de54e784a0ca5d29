#include "support.h"
#include "unwind/rule.h"

static struct restore saved_at(uint32_t reg, int64_t offset)
{
    return (struct restore){reg, {.base = BASE_CFA, .load = true, .offset = offset}};
}

/* Reduces a rule whose return address is where a call puts it, and which restores one more register. */
static union walk_rule reduce(struct formula cfa, struct restore other)
{
    const struct restore restores[] = {saved_at(REGISTER_PC, -8), other};

    return walk_rule_from(&(struct rule){.cfa = cfa, .restore_count = 2, .restores = restores});
}

static const struct formula above_sp = {.base = REGISTER_SP, .offset = 48};

TEST(a_frame_without_a_frame_pointer_is_walked_from_the_stack_pointer)
{
    const union walk_rule rule = reduce(above_sp, saved_at(REGISTER_R14, -16));

    assert_int_equal(rule.base, WALK_FROM_SP);
    assert_int_equal(rule.cfa_offset, 48);
    assert_int_equal(rule.return_offset, -8);
    assert_int_equal(rule.fp_offset, FP_UNCHANGED);
}

TEST(a_frame_record_is_walked_from_the_frame_pointer_and_restores_it)
{
    const union walk_rule rule =
        reduce((struct formula){.base = REGISTER_FP, .offset = 16}, saved_at(REGISTER_FP, -16));

    assert_int_equal(rule.base, WALK_FROM_FP);
    assert_int_equal(rule.cfa_offset, 16);
    assert_int_equal(rule.fp_offset, -16);
}

TEST(slots_may_be_counted_from_the_register_of_the_frame_address)
{
    const struct restore restores[] = {
        {REGISTER_PC, {.base = REGISTER_SP, .load = true, .offset = 40}},
        {REGISTER_FP, {.base = REGISTER_SP, .load = true, .offset = 24}},
    };
    const union walk_rule rule =
        walk_rule_from(&(struct rule){.cfa = above_sp, .restore_count = 2, .restores = restores});

    assert_int_equal(rule.base, WALK_FROM_SP);
    assert_int_equal(rule.return_offset, -8);
    assert_int_equal(rule.fp_offset, -24);
}

TEST(a_frame_pointer_out_of_reach_is_unknown_and_never_taken_as_unchanged)
{
    const struct restore cases[] = {
        saved_at(REGISTER_FP, -65536),
        saved_at(REGISTER_FP, 0),
        {REGISTER_FP, {.base = REGISTER_R14}},
        {REGISTER_FP, {.base = BASE_CFA, .offset = -16}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(reduce(above_sp, cases[i]).base, WALK_FROM_SP);
        assert_int_equal(reduce(above_sp, cases[i]).fp_offset, FP_UNKNOWN);
    }
}

TEST(a_frame_address_that_needs_more_cannot_be_walked)
{
    const struct formula cases[] = {
        {.base = REGISTER_R14, .offset = 8},
        {.base = REGISTER_FP, .load = true, .offset = -8},
        {.base = REGISTER_SP, .offset = 1LL << 31},
        {.base = BASE_EXPRESSION},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(reduce(cases[i], saved_at(REGISTER_FP, -16)).base, WALK_IMPOSSIBLE);
}

TEST(nor_can_a_return_address_that_is_missing_far_off_or_in_a_register)
{
    const struct restore cases[] = {
        saved_at(REGISTER_FP, -16),
        saved_at(REGISTER_PC, -264),
        {REGISTER_PC, {.base = REGISTER_R14}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct rule rule = {.cfa = above_sp, .restore_count = 1, .restores = &cases[i]};

        assert_int_equal(walk_rule_from(&rule).base, WALK_IMPOSSIBLE);
    }
}

TEST(nor_can_a_change_of_stacks)
{
    const struct restore returns = saved_at(REGISTER_PC, -8);
    const struct rule signal = {.is_signal = true, .cfa = above_sp, .restore_count = 1, .restores = &returns};

    assert_int_equal(walk_rule_from(&signal).base, WALK_IMPOSSIBLE);
    assert_int_equal(reduce(above_sp, saved_at(REGISTER_SP, -16)).base, WALK_IMPOSSIBLE);
    assert_int_equal(reduce(above_sp, (struct restore){REGISTER_SP, {.base = BASE_CFA}}).base, WALK_FROM_SP);
}

TEST(a_root_needs_no_frame_address)
{
    assert_int_equal(walk_rule_from(&(struct rule){.is_root = true, .cfa.base = BASE_UNKNOWN}).base,
                     WALK_ROOT);
}

RUN_TESTS(T(a_frame_without_a_frame_pointer_is_walked_from_the_stack_pointer),
          T(a_frame_record_is_walked_from_the_frame_pointer_and_restores_it),
          T(a_frame_pointer_out_of_reach_is_unknown_and_never_taken_as_unchanged),
          T(a_frame_address_that_needs_more_cannot_be_walked),
          T(nor_can_a_return_address_that_is_missing_far_off_or_in_a_register), T(nor_can_a_change_of_stacks),
          T(a_root_needs_no_frame_address), T(slots_may_be_counted_from_the_register_of_the_frame_address))
