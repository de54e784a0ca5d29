#include "runtimes/go/unwind.h"

const struct go_assembly go_assembly = {
    .systemstack_reach = 8,
    .asmcgocall_reach = 80,
    .asmcgocall_slots = {{0, 8}, {40, 48}},
    .vdso_sp_register = REGISTER_R12,
};

/* A function that has a frame at all keeps its caller's frame pointer at the top of it. */
static const struct restore frame_record[] = {
    {REGISTER_PC, {.base = BASE_CFA, .load = true, .offset = -8}},
    {REGISTER_FP, {.base = BASE_CFA, .load = true, .offset = -16}},
};

struct rule *go_frame_rule(const struct go_table *table, const struct go_function *function,
                           uint32_t frame_size, enum go_role role, struct arena *arena)
{
    const struct rule rule = {
        .cfa = {.base = REGISTER_SP, .offset = (int64_t)frame_size + GO_WORD},
        .restore_count = frame_size ? 2 : 1,
        .restores = frame_record,
    };

    (void)table, (void)function, (void)role;
    return arena_copy(arena, &rule, sizeof(rule));
}

bool go_frame_base(const struct rule *rule, uint64_t fp, uint64_t *sp)
{
    const uint64_t frame_size = (uint64_t)rule->cfa.offset - GO_WORD;

    *sp = fp + GO_WORD - frame_size;
    return frame_size;
}
