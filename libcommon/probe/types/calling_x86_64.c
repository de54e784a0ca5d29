/* The System V psABI (section 3.2.3), Linux's system calls, and Go's internal ABI. */
#include "probe/types/calling.h"

enum {
    FLOAT_REGISTERS = 8,
};

static const uint32_t c_registers[CALLING_ARGUMENTS] = {REGISTER_DI, REGISTER_SI, REGISTER_DX,
                                                        REGISTER_CX, REGISTER_R8, REGISTER_R9};

static const uint32_t go_registers[CALLING_GO_ARGUMENTS] = {REGISTER_AX, REGISTER_BX,  REGISTER_CX,
                                                            REGISTER_DI, REGISTER_SI,  REGISTER_R8,
                                                            REGISTER_R9, REGISTER_R10, REGISTER_R11};

/* In pt_regs, of di, si, dx, r10, r8 and r9: the syscall instruction overwrites cx. */
static const int64_t syscall_offsets[CALLING_ARGUMENTS] = {112, 104, 96, 56, 72, 64};

const char *calling_register_name(uint32_t number)
{
    static const char *const names[REGISTER_COUNT] = {"ax",  "dx",  "cx",  "bx",  "si",  "di",
                                                      "bp",  "sp",  "r8",  "r9",  "r10", "r11",
                                                      "r12", "r13", "r14", "r15", "ip"};

    return names[number];
}

struct place calling_argument(size_t index)
{
    return place_of_input(INPUT_REGISTER + c_registers[index]);
}

struct place calling_go_argument(size_t index, bool uses_registers)
{
    return uses_registers ? place_of_input(INPUT_REGISTER + go_registers[index])
                          : calling_stack_slot(index * CALLING_WORD, SPACE_USER);
}

struct place calling_syscall_argument(size_t index, uint32_t input)
{
    return place_in_memory(input, syscall_offsets[index], SPACE_ANY);
}

static uint8_t words_covered(uint64_t offset, uint64_t size)
{
    if (!size || offset >= CALLING_MAX_IN_REGISTERS)
        return 0;
    return (uint8_t)((offset < CALLING_WORD) | (offset + size > CALLING_WORD) << 1);
}

void abi_classify_scalar(struct abi_class *abi, enum scalar_class class, uint64_t offset, uint64_t size)
{
    abi->has_extended |= class == SCALAR_EXTENDED;
    if (class == SCALAR_INTEGER)
        abi->integer_words |= words_covered(offset, size);
    else if (size > CALLING_WORD) /* one register holds it all */
        abi->float_words |= words_covered(offset, CALLING_WORD);
    else
        abi->float_words |= words_covered(offset, size);
}

void abi_add_bits(struct abi_class *abi, uint64_t bit_offset, uint64_t bit_size)
{
    abi->integer_words |= words_covered(bit_offset / 8, (bit_offset % 8 + bit_size + 7) / 8);
}

static bool is_memory_class(const struct abi_class *abi)
{
    return abi->size > CALLING_MAX_IN_REGISTERS || abi->is_misaligned;
}

struct call call_begin(const struct abi_class *result, enum vm_space stack_space)
{
    return (struct call){.stack_space = stack_space,
                         .integers = is_memory_class(result) || result->is_indirect,
                         .is_unknown = result->is_unknown};
}

static struct place pass_value(struct call *call, const struct abi_class *parameter)
{
    const size_t integers = (size_t)__builtin_popcount(parameter->integer_words);
    const size_t floats = (size_t)__builtin_popcount(parameter->float_words & ~parameter->integer_words);

    call->is_unknown |= parameter->is_unknown;
    if (call->is_unknown)
        return place_nowhere("its place depends on a type whose way of being passed is not known");
    if (is_memory_class(parameter) || parameter->has_extended ||
        call->integers + integers > CALLING_ARGUMENTS || call->floats + floats > FLOAT_REGISTERS) {
        /* A packed struct has lost its members' alignment. */
        const uint64_t alignment = parameter->is_misaligned ? 1 : parameter->alignment;
        const uint64_t offset = align_up(call->stack_bytes, MAX(alignment, CALLING_WORD));

        call->stack_bytes = offset + parameter->size;
        return calling_stack_slot(offset, call->stack_space);
    }
    call->integers += integers;
    call->floats += floats;
    if (floats)
        return place_nowhere("it is in a floating-point register, which BPF cannot read");
    if (integers != 1)
        return place_nowhere(integers ? "it is split between two registers" : "it is empty");
    return calling_argument(call->integers - 1);
}

struct place call_next(struct call *call, const struct abi_class *parameter)
{
    if (!parameter->is_indirect)
        return pass_value(call, parameter);

    const struct place address =
        pass_value(call, &(struct abi_class){.size = CALLING_WORD, .integer_words = 1});
    if (address.kind == PLACE_MEMORY)
        return place_nowhere("only its address is passed, on the stack");
    return address.kind == PLACE_VALUE ? place_in_memory(address.terms[0].input, 0, call->stack_space)
                                       : address;
}
