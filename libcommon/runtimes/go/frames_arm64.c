/* A Go function saves the link register at the bottom of its frame, and the frame pointer just below that. */
#include <string.h>

#include "runtimes/go/unwind.h"

enum {
    INSTRUCTION_SIZE = 4,
    LONGEST_PROLOGUE = 32 * INSTRUCTION_SIZE,
    /* Before it injects a call, a signal handler pushes the link register in so many bytes. */
    INJECTED_FRAME = 16,
};

const struct go_assembly go_assembly = {
    .asmcgocall_reach = 16,
    .asmcgocall_slots = {{8, 0}, {8, 0}},
    .cgocallback_link = 16,
    .vdso_sp_register = REGISTER_X20,
};

/* Assembly may move the stack pointer further down later. */
static uint32_t size_after_prologue(const struct go_table *table, const struct go_function *function,
                                    uint32_t frame_size)
{
    for (uint32_t at = 0, size; at < LONGEST_PROLOGUE; at += INSTRUCTION_SIZE)
        if (go_table_frame_size(table, function, function->start + at, &size) && size)
            return MIN(size, frame_size);
    return frame_size;
}

static struct formula below_cfa(int64_t distance)
{
    return (struct formula){.base = BASE_CFA, .load = true, .offset = -distance};
}

struct rule *go_frame_rule(const struct go_table *table, const struct go_function *function,
                           uint32_t frame_size, enum go_role role, struct arena *arena)
{
    const int64_t injected = role == GO_INJECTED ? INJECTED_FRAME : 0;
    struct restore restores[3] = {{REGISTER_PC, {.base = REGISTER_LR}}};
    struct rule rule = {.cfa = {.base = REGISTER_SP, .offset = frame_size + injected},
                        .restore_count = 1,
                        .restores = restores};

    if (frame_size) {
        /* crosscall2 is called from C, and has its frame record at the top of its frame. */
        const int64_t link = strcmp(function->name, "crosscall2") != 0
                                 ? size_after_prologue(table, function, frame_size) + injected
                                 : GO_WORD;

        restores[0].value = below_cfa(link);
        restores[rule.restore_count++] = (struct restore){REGISTER_FP, below_cfa(link + GO_WORD)};
    }
    if (injected)
        restores[rule.restore_count++] = (struct restore){REGISTER_LR, below_cfa(injected)};
    /* A function asks for more stack before it has a frame to save its link register in. */
    if (role == GO_MORESTACK)
        restores[rule.restore_count++] = (struct restore){REGISTER_LR, {.base = REGISTER_X3}};
    rule.restores = arena_copy(arena, restores, sizeof(restores));
    return rule.restores ? arena_copy(arena, &rule, sizeof(rule)) : NULL;
}

bool go_frame_base(const struct rule *rule, uint64_t fp, uint64_t *sp)
{
    const struct formula *record = rule_restore(rule, REGISTER_FP);

    if (record)
        *sp = fp - (uint64_t)(rule->cfa.offset + record->offset);
    return record;
}
