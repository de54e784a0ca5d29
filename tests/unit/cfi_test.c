/* Call-frame instructions: real ones against libdw, and ones that no compiler writes. */
#include <dwarf.h>

#include "dwarf/call_frame.h"
#include "dwarf/sections.h"
#include "support.h"
#include "unwind/cfi.h"
#include "unwind/expression.h"

/* libdw gives every formula as an expression. */
static void assert_formula(const struct formula *ours, const Dwarf_Op *ops, size_t count, bool load)
{
    if (ops[count - 1].atom == DW_OP_stack_value || ops[0].atom == DW_OP_regx) {
        count -= ops[0].atom != DW_OP_regx;
        load = false;
    }
    assert_int_equal(ours->load, load);
    if (ours->base == BASE_EXPRESSION) {
        assert_int_equal(ours->expression->count, count);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(ours->expression->operations[i].atom, ops[i].atom);
            assert_int_equal(ours->expression->operations[i].number, ops[i].number);
        }
    } else if (ops[0].atom == DW_OP_call_frame_cfa) {
        assert_int_equal(ours->base, BASE_CFA);
        assert_int_equal(ours->offset, count == 2 ? ops[1].number : 0);
    } else {
        assert_int_equal(ours->base, ops[0].number);
        assert_int_equal(ours->offset, ops[0].atom == DW_OP_bregx ? ops[0].number2 : 0);
    }
}

static void assert_rule(const struct rule *rule, Dwarf_Frame *frame)
{
    const struct restore *restore = rule->restores, *end = restore + rule->restore_count;
    bool is_signal;
    const int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    Dwarf_Op *ops, room[3];
    size_t count;

    assert_int_equal(rule->is_signal, is_signal);
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    assert_formula(&rule->cfa, ops, count, false);
    for (uint32_t reg = 0; reg < REGISTER_COUNT; reg++) {
        const bool is_restored = restore < end && restore->reg == reg;

        assert_int_equal(
            dwarf_frame_register(frame, reg == REGISTER_PC ? return_column : (int)reg, room, &ops, &count),
            0);
        if (reg == REGISTER_PC)
            assert_int_equal(rule->is_root, !count && ops);
        if (is_restored && count)
            assert_formula(&restore->value, ops, count, true);
        else if (is_restored) /* the link register */
            assert_true(reg == REGISTER_PC && restore->value.base == return_column);
        else if (reg == REGISTER_PC || (int)reg != return_column) /* that SP becomes the CFA goes unsaid */
            assert_true(!count || (reg == REGISTER_SP && count == 2 && ops[1].atom == DW_OP_stack_value));
        restore += is_restored;
    }
}

/* Compares each of libdw's rows at both ends, and the byte after each function. */
static size_t compare(const struct object *object, struct cfi *ours, Dwarf_CFI *theirs)
{
    AUTO_VECTOR struct function_ranges functions = {0};
    size_t rows = 0;

    assert_ok(function_ranges_read(object, &functions));
    VECTOR_FOR_EACH (function, &functions) {
        SCOPED(arena) struct arena arena = {0};

        for (uint64_t at = function->start, next; at <= function->end; at = next, rows++) {
            AUTO_FREE Dwarf_Frame *frame = NULL;

            if (dwarf_cfi_addrframe(theirs, at, &frame)) {
                assert_null(cfi_rule(ours, at, &arena));
                break;
            }
            dwarf_frame_info(frame, NULL, &next, NULL);
            for (int is_last = 0; is_last < 2; is_last++) {
                const struct rule *rule = cfi_rule(ours, is_last ? next - 1 : at, &arena);

                assert_non_null(rule);
                assert_rule(rule, frame);
            }
        }
    }
    return rows;
}

static size_t compare_eh_frame(const char *path)
{
    AUTO(object) struct object *object = module_for(path).object;
    SCOPED(cfi) struct cfi ours = cfi_from_eh_frame(object);
    Dwarf_CFI *theirs = dwarf_getcfi_elf(object->elf);
    const size_t rows = compare(object, &ours, theirs);

    dwarf_cfi_end(theirs);
    return rows;
}

TEST(every_rule_in_eh_frame_is_the_one_that_libdw_gives)
{
    assert_true(compare_eh_frame(libc_path()) > 10000);
    assert_true(compare_eh_frame(FIXTURES "/chain-static") > 1000); /* has no index */
    assert_true(compare_eh_frame(FIXTURES "/dwarf/shapes-clang5") > 10);
    assert_true(compare_eh_frame(FIXTURES "/go/cgo-bare") > 10);
}

TEST(every_rule_in_debug_frame_is_the_one_that_libdw_gives)
{
    static const char *const paths[] = {FIXTURES "/chain-debug-frame", FIXTURES "/go/plain"};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        AUTO(object) struct object *object = module_for(paths[i]).object;
        SCOPED(cfi) struct cfi ours = cfi_from_debug_frame(object);
        Dwarf *dwarf = object_dwarf_begin(object, (const char *[]){"info", "frame", NULL});

        assert_true(compare(object, &ours, dwarf_getcfi(dwarf)) > 10);
        dwarf_end(dwarf);
    }
}

static const struct rule *run(const uint8_t *instructions, size_t size, struct arena *arena)
{
    const struct frame_section section = {.bytes = {instructions, size}, .word_size = 8};
    const struct fde entry = {.start = 1,
                              .end = 2,
                              .code_alignment = 1,
                              .data_alignment = -8,
                              .return_column = REGISTER_PC,
                              .instructions = reader_at(section.bytes, 0)};

    return cfi_program_rule(&section, &entry, 1, arena);
}

TEST(a_register_with_a_huge_number_is_passed_over)
{
    static const uint8_t program[] = {DW_CFA_def_cfa, REGISTER_SP, 24, DW_CFA_offset_extended, 0xff, 0xff,
                                      0xff,           0x3f,        1,  DW_CFA_remember_state};
    SCOPED(arena) struct arena arena = {0};
    const struct rule *rule = run(program, sizeof(program), &arena);

    assert_true(rule && rule->cfa.offset == 24 && !rule->restore_count);
}

/* As in libgcrypt's assembly. */
TEST(the_offset_of_the_cfa_outlasts_an_expression)
{
    static const uint8_t program[] = {
        DW_CFA_def_cfa,          REGISTER_SP, 24, DW_CFA_def_cfa_expression, 1, DW_OP_lit0,
        DW_CFA_def_cfa_register, REGISTER_FP};
    SCOPED(arena) struct arena arena = {0};
    const struct rule *rule = run(program, sizeof(program), &arena);

    assert_true(rule && rule->cfa.base == REGISTER_FP && rule->cfa.offset == 24);
}

TEST(states_that_are_saved_without_end_give_no_rule)
{
    uint8_t program[100] = {DW_CFA_def_cfa, REGISTER_SP, 24};
    SCOPED(arena) struct arena arena = {0};

    assert_non_null(run(program, sizeof(program), &arena));
    memset(program + 3, DW_CFA_remember_state, sizeof(program) - 3);
    assert_null(run(program, sizeof(program), &arena));
    memset(program + 3, DW_CFA_restore_state, sizeof(program) - 3);
    assert_null(run(program, sizeof(program), &arena));
}

TEST(a_function_with_half_a_megabyte_of_instructions_is_not_run_for_every_address)
{
    enum {
        PADDING = 512 << 10,
        LOOKUPS = 1000
    };
    /* As in .debug_frame: a CIE of version 1,
     * and an FDE for addresses 0x1000 to 0x2000 that is padded with no-ops. */
    static const struct __attribute__((packed)) {
        uint32_t cie_size, cie_id;
        uint8_t cie[8];
        uint32_t fde_size, cie_offset;
        uint64_t start, length;
        uint8_t padding[PADDING];
    } data = {12,           UINT32_MAX, {1, 0, 1, 0x78, REGISTER_PC, DW_CFA_def_cfa, REGISTER_SP, 8},
              20 + PADDING, 0,          0x1000,
              0x1000,       {0}};
    SCOPED(cfi) struct cfi cfi = {.section = {.bytes = {(const void *)&data, sizeof(data)}, .word_size = 8}};
    SCOPED(arena) struct arena arena = {0};
    size_t answered = 0;

    assert_true(VECTOR_PUSH(&cfi.fdes, (struct fde_position){0x1000, 16}));
    for (uint64_t i = 0; i < LOOKUPS; i++)
        answered += cfi_rule(&cfi, 0x1000 + i, &arena) != NULL;
    /* The manual's limit: 32 MiB, and 16 KiB for each address. */
    assert_in_range(answered, 64, 64 + LOOKUPS / 32);
}

RUN_TESTS(T(a_function_with_half_a_megabyte_of_instructions_is_not_run_for_every_address),
          T(every_rule_in_eh_frame_is_the_one_that_libdw_gives),
          T(every_rule_in_debug_frame_is_the_one_that_libdw_gives),
          T(a_register_with_a_huge_number_is_passed_over), T(the_offset_of_the_cfa_outlasts_an_expression),
          T(states_that_are_saved_without_end_give_no_rule))
