#include "support.h"

#include <dwarf.h>

#include "dwarf/call_frame.h"
#include "elf/return_sites.h"
#include "unwind/cfi.h"
#include "unwind/code_walk.h"
#include "unwind/conventions.h"
#include "unwind/expression.h"
#include "unwind/frame_setup.h"

/* The linker's rule for a PLT: past byte 11 of a 16-byte stub, one more word has been pushed. */
TEST(the_expression_of_a_plt_stub_depends_on_the_place_in_it)
{
    const Dwarf_Op operations[] = {
        {.atom = DW_OP_breg7, .number = 8},
        {.atom = DW_OP_breg16},
        {.atom = DW_OP_lit15},
        {.atom = DW_OP_and},
        {.atom = DW_OP_lit11},
        {.atom = DW_OP_ge},
        {.atom = DW_OP_lit3},
        {.atom = DW_OP_shl},
        {.atom = DW_OP_plus},
    };
    const struct expression expression = {ARRAY_SIZE(operations), operations};
    const struct expression cut_short = {2, operations + 2};
    struct machine_state machine = {.registers.value = {[REGISTER_SP] = 1000, [REGISTER_PC] = 0x4016}};
    uint64_t cfa;

    assert_true(expression_evaluate(&expression, &machine, 0, NULL, &cfa));
    assert_int_equal(cfa, 1008);
    machine.registers.value[REGISTER_PC] = 0x401b;
    assert_true(expression_evaluate(&expression, &machine, 0, NULL, &cfa));
    assert_int_equal(cfa, 1016);
    assert_false(expression_evaluate(&cut_short, &machine, 0, NULL, &cfa));
}

TEST(a_stack_copy_is_read_across_its_holes)
{
    const uint64_t words[] = {11, 22, 33};
    const struct stack_copy copy = {.limit = 0x3008, .span_count = 2, .spans = {{0x1000, 16}, {0x3000, 8}}};
    struct stack_memory memory = {.copy = &copy, .bytes = {(const uint8_t *)words, sizeof(words)}};
    uint64_t word;

    assert_true(stack_memory_read(&memory, 0x3000, &word));
    assert_int_equal(word, 33);
    assert_false(stack_memory_read(&memory, 0x100c, &word));
    assert_false(memory.read_past_limit);
    assert_false(stack_memory_read(&memory, 0x3008, &word));
    assert_true(memory.read_past_limit);
}

struct score {
    size_t compared, answered, wrong;
};

static void compare_at(struct decoder *decoder, const struct object *libc, struct cfi *cfi,
                       uint64_t elf_address, bool after_call, struct score *score)
{
    SCOPED(arena) struct arena arena = {0};
    const struct rule *expected = cfi_rule(cfi, elf_address - after_call, &arena);
    if (!expected || expected->is_root || expected->cfa.base != REGISTER_SP)
        return;

    const struct rule *inferred = code_walk_rule(decoder, libc, elf_address, after_call, &arena);
    score->compared++;
    score->answered += inferred != NULL;
    score->wrong +=
        inferred && (inferred->cfa.base != REGISTER_SP || inferred->cfa.offset != expected->cfa.offset);
}

/* A wrong rule is not yet a wrong frame: the unwinder still asks that its result be a return address. */
TEST(following_the_code_gives_the_rules_that_the_compiler_recorded)
{
    AUTO(object) struct object *libc = module_for(libc_path()).object;
    AUTO(decoder) struct decoder *decoder = NULL;
    AUTO_VECTOR struct function_ranges functions = {0};
    SCOPED(cfi) struct cfi cfi = cfi_from_eh_frame(libc);
    struct score score = {0};

    assert_ok(decoder_new(&decoder));
    assert_ok(function_ranges_read(libc, &functions));
    for (size_t i = 0; i < functions.count; i += 13) {
        const struct function_range *function = &functions.items[i];
        struct instruction instruction;
        uint8_t code[ARCH_LONGEST_INSTRUCTION];

        for (uint64_t at = function->start, n = 0; at < function->end; at += instruction.size, n++) {
            if (!decoder_decode(decoder, (struct bytes){code, object_read(libc, at, code, sizeof(code))}, at,
                                &instruction))
                break;
            if (instruction.kind == INSTRUCTION_CALL) {
                assert_true(object_follows_call(libc, at + instruction.size));
                compare_at(decoder, libc, &cfi, at + instruction.size, true, &score);
            } else if (n % 7 == 0 && code[0] != 0x0f && code[0] != 0x66 &&
                       code[0] != 0x90) { /* not padding */
                compare_at(decoder, libc, &cfi, at, false, &score);
            }
        }
    }

    print_message("%zu places, %zu answered, %zu wrong\n", score.compared, score.answered, score.wrong);
    assert_true(score.compared > 2000);
    assert_true(score.answered > score.compared * 90 / 100);
    assert_true(score.wrong <= score.answered / 1000);
}

/* Returns an ELF file that has these two bytes of code right after its headers. */
static struct object *file_with_code(uint8_t first, uint8_t second)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        uint8_t code[64];
    } image = {
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         .e_type = ET_DYN,
         .e_machine = EM_X86_64,
         .e_version = EV_CURRENT,
         .e_phoff = sizeof(Elf64_Ehdr),
         .e_phentsize = sizeof(Elf64_Phdr),
         .e_phnum = 1},
        {.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_filesz = sizeof(image), .p_memsz = sizeof(image)},
        {first, second}};
    struct object *object;

    assert_ok(object_from_bytes((struct bytes){(const uint8_t *)&image, sizeof(image)}, &object));
    return object;
}

TEST(what_one_library_does_with_its_frame_pointer_says_nothing_of_the_next_at_that_address)
{
#ifndef __x86_64__
    skip();
#endif
    AUTO(object) struct object *leaves = file_with_code(0xc9, 0xc3), *returns = file_with_code(0xc3, 0);
    const struct module first = {.object = leaves}, second = {.object = returns};
    struct frame frame = {
        .kind = FRAME_FILE, .module = &first, .offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr)};
    const struct frame_setup_query query = {.frame = &frame};
    SCOPED(frame_setup_cache) struct frame_setup_cache cache = {0};

    assert_int_equal(frame_setup_find(&cache, &query), SETUP_DONE);
    frame.module = &second;
    assert_int_equal(frame_setup_find(&cache, &query), SETUP_NOT_BEGUN);
}

TEST(what_lies_where_a_lost_file_was_says_nothing_of_its_frame_pointer)
{
#ifndef __x86_64__
    skip();
#endif
    static const uint8_t code[4096] = {0xc9, 0xc3}; /* leave; ret */
    struct module lost[FILE_FAULT_COUNT];
    struct frame frame = {.kind = FRAME_ANONYMOUS, .address = (uintptr_t)code};
    const struct frame_setup_query query = {.tid = (uint32_t)getpid(), .frame = &frame};
    SCOPED(frame_setup_cache) struct frame_setup_cache cache = {0};

    assert_int_equal(frame_setup_find(&cache, &query), SETUP_DONE);
    frame.kind = FRAME_UNKNOWN;
    assert_int_equal(frame_setup_find(&cache, &query), SETUP_UNKNOWN);
    frame.kind = FRAME_FILE;
    for (enum file_fault fault = 0; fault < FILE_FAULT_COUNT; fault++) {
        lost[fault] = (struct module){.fault = fault};
        frame.module = &lost[fault];
        assert_int_equal(frame_setup_find(&cache, &query), SETUP_UNKNOWN);
    }
}

RUN_TESTS(T(the_expression_of_a_plt_stub_depends_on_the_place_in_it),
          T(a_stack_copy_is_read_across_its_holes),
          T(following_the_code_gives_the_rules_that_the_compiler_recorded),
          T(what_one_library_does_with_its_frame_pointer_says_nothing_of_the_next_at_that_address),
          T(what_lies_where_a_lost_file_was_says_nothing_of_its_frame_pointer))
