#include "support.h"

#include "elf/instruction.h"
#include "unwind/code_walk.h"

#ifdef __x86_64__
/* The assembler gives each instruction's length, in the byte before it. The one after has the DWARF number of
 * the general register that it writes, or -1. */
#define CASE(written, text) ".byte 2f - 1f\n1: " text "\n2: .byte " #written "\n"

extern const uint8_t vector_cases[];
/* clang-format off */
__asm__(".pushsection .rodata\nvector_cases:\n"
    CASE(-1, "vzeroupper")
    CASE(-1, "vpaddw %ymm1, %ymm2, %ymm4")
    CASE(-1, "vpshufd $1, 8(%rsp), %xmm4")
    CASE(-1, "vpsrlq $3, %zmm20, %zmm4")
    CASE(-1, "vcmpps $2, 0x1234(%r13), %zmm1, %k4")
    CASE(-1, "vpermb 64(%rsp, %rcx, 2), %zmm17, %zmm30{%k1}{z}")
    CASE(-1, "vpternlogd $0x96, 0x100(, %rax, 8), %zmm2, %zmm4")
    CASE(-1, "vpdpbusd 0x12345(%rip), %zmm5, %zmm4")
    CASE(-1, "vaddps {rn-sae}, %zmm1, %zmm2, %zmm4")
    CASE(-1, "vaddph %zmm1, %zmm2, %zmm4")
    CASE(-1, "vpgatherdd (%rax, %zmm4, 4), %zmm5{%k1}")
    CASE(-1, "vpblendvb %ymm1, %ymm2, %ymm3, %ymm4")
    CASE(-1, "vmovq %xmm4, %xmm5")
    CASE(-1, "vpextrd $1, %xmm0, (%rsp)")
    CASE(-1, "kmovq %rsp, %k4")
    CASE(7, "kmovq %k1, %rsp")
    CASE(7, "vmovq %xmm20, %rsp")
    CASE(6, "vpmovmskb %ymm1, %ebp")
    CASE(12, "vpextrq $1, %xmm17, %r12")
    CASE(9, "vcvttsd2usi %xmm1, %r9")
    CASE(2, "vpcmpistri $0, %xmm1, %xmm2")
    CASE(1, "shlx %rax, %rbx, %rdx")
    CASE(13, "blsr %rax, %r13")
    CASE(4, "rorx $3, (%rdi), %rsi")
    ".byte 0\n.popsection\n");
/* clang-format on */
#endif

TEST(a_vector_instruction_has_the_length_that_the_assembler_gave_it_and_writes_what_it_says)
{
#ifdef __x86_64__
    AUTO(decoder) struct decoder *decoder = NULL;
    struct instruction instruction;

    assert_ok(decoder_new(&decoder));
    for (const uint8_t *next = vector_cases; *next; next += *next + 2) {
        const struct bytes code = {next + 1, *next};
        const uint8_t written = code.data[code.size];

        assert_true(decoder_decode(decoder, (struct bytes){code.data, code.size + 2}, 0, &instruction));
        assert_int_equal(instruction.size, code.size);
        assert_int_equal(instruction.written, written == UINT8_MAX ? 0 : 1U << written);
        assert_int_equal(instruction.kind == INSTRUCTION_CLOBBER_SP, written == REGISTER_SP);
        assert_int_equal(instruction.kind == INSTRUCTION_CLOBBER_FP, written == REGISTER_FP);
        assert_false(decoder_decode(decoder, (struct bytes){code.data, code.size - 1}, 0, &instruction));
    }
#else
    skip();
#endif
}

#ifdef __x86_64__
#define CODE(name, text)         \
    extern const uint8_t name[]; \
    __asm__(".pushsection .text\n" #name ": " text "\n.popsection\n")

CODE(restores_sp, "mov %rcx, %rsp; ret");
CODE(changes_it_first, "inc %cl; mov %rcx, %rsp; ret");
CODE(loads_sp, "mov 32(%rsp), %rsp; ret");
CODE(stores_it_first, "mov %rax, 32(%rsp); mov 32(%rsp), %rsp; ret");
CODE(calls_helper, "call 1f; push %rax; call 1f; pop %rax; 1: ret");
CODE(calls_what_may_not_return, "call 1f; ret; 1: jz 2f; ret; 2: ud2");

static bool has_rule(const uint8_t *code)
{
    extern const uint8_t __ehdr_start[];
    AUTO(object) struct object *self = NULL;
    AUTO(decoder) struct decoder *decoder = NULL;
    SCOPED(arena) struct arena arena = {0};

    assert_ok(object_open("/proc/self/exe", &self));
    assert_ok(decoder_new(&decoder));

    const uintptr_t bias = self->header.e_type == ET_DYN ? (uintptr_t)__ehdr_start : 0;
    return code_walk_rule(decoder, self, (uintptr_t)code - bias, false, &arena);
}
#endif

TEST(the_stack_pointer_is_not_restored_from_what_is_yet_to_be_written)
{
#ifdef __x86_64__
    assert_true(has_rule(restores_sp));
    assert_false(has_rule(changes_it_first));
    assert_true(has_rule(loads_sp));
    assert_false(has_rule(stores_it_first));
#else
    skip();
#endif
}

TEST(an_unaligned_call_is_passed_only_if_it_is_sure_to_return)
{
#ifdef __x86_64__
    assert_true(has_rule(calls_helper));
    assert_false(has_rule(calls_what_may_not_return));
#else
    skip();
#endif
}

RUN_TESTS(T(a_vector_instruction_has_the_length_that_the_assembler_gave_it_and_writes_what_it_says),
          T(the_stack_pointer_is_not_restored_from_what_is_yet_to_be_written),
          T(an_unaligned_call_is_passed_only_if_it_is_sure_to_return))
