/* The AAPCS64 (section 6.8), Linux's system calls, and Go's internal ABI. */
#include "probe/types/calling.h"

enum {
    FLOAT_REGISTERS = 8,
    MAX_FLOAT_MEMBERS = 4, /* of an aggregate that is passed in them */
    PAIR_ALIGNMENT = 16,
};

const char *calling_register_name(uint32_t number)
{
    static const char *const names[REGISTER_COUNT] = {
        "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
        "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
        "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc"};

    return names[number];
}

struct place calling_argument(size_t index)
{
    return place_of_input(INPUT_REGISTER + REGISTER_X0 + (uint32_t)index);
}

/* The word at the stack pointer is the caller's saved link register. */
struct place calling_go_argument(size_t index, bool uses_registers)
{
    return uses_registers ? calling_argument(index)
                          : calling_stack_slot((index + 1) * CALLING_WORD, SPACE_USER);
}

/* pt_regs starts with x0. */
struct place calling_syscall_argument(size_t index, uint32_t input)
{
    return place_in_memory(input, (int64_t)(index * CALLING_WORD), SPACE_ANY);
}

/* Which word holds what makes no difference here. */
void abi_classify_scalar(struct abi_class *abi, enum scalar_class class, uint64_t offset, uint64_t size)
{
    (void)offset;
    if (class == SCALAR_INTEGER)
        abi->integer_words = 1;
    else
        abi->float_sizes |= (uint8_t)size;
}

void abi_add_bits(struct abi_class *abi, uint64_t bit_offset, uint64_t bit_size)
{
    (void)bit_offset;
    abi->integer_words |= bit_size != 0;
}

/* A large result's address has a register of its own. */
struct call call_begin(const struct abi_class *result, enum vm_space stack_space)
{
    (void)result;
    return (struct call){.stack_space = stack_space};
}

/* Returns the registers that a homogeneous floating-point aggregate takes; 0 for any other type. */
static uint64_t float_members(const struct abi_class *abi)
{
    if (abi->integer_words || __builtin_popcount(abi->float_sizes) != 1)
        return 0;

    const uint64_t count = abi->size / abi->float_sizes;
    return count <= MAX_FLOAT_MEMBERS ? count : 0;
}

static struct place pass_on_stack(struct call *call, const struct abi_class *parameter)
{
    const bool is_pair = !parameter->is_misaligned && parameter->alignment >= PAIR_ALIGNMENT;
    const uint64_t offset = align_up(call->stack_bytes, is_pair ? PAIR_ALIGNMENT : CALLING_WORD);

    call->stack_bytes = offset + parameter->size;
    return calling_stack_slot(offset, call->stack_space);
}

/* Once one argument has not fitted, no later one gets a register of that kind. */
static struct place pass_value(struct call *call, const struct abi_class *parameter)
{
    const uint64_t floats = float_members(parameter);
    const uint64_t integers = align_up(parameter->size, CALLING_WORD) / CALLING_WORD;

    if (floats) {
        call->floats += floats;
        return call->floats > FLOAT_REGISTERS
                   ? pass_on_stack(call, parameter)
                   : place_nowhere("it is in a floating-point register, which BPF cannot read");
    }
    if (!integers)
        return place_nowhere("it is empty");
    if (!parameter->is_misaligned && parameter->alignment >= PAIR_ALIGNMENT)
        call->integers = align_up(call->integers, 2);
    call->integers += integers;
    if (call->integers > ARCH_ARGUMENT_REGISTERS)
        return pass_on_stack(call, parameter);
    return integers == 1 ? calling_argument(call->integers - 1)
                         : place_nowhere("it is split between two registers");
}

struct place call_next(struct call *call, const struct abi_class *parameter)
{
    /* Padding keeps floats out of their registers, and `abi_class` does not tell it from more floats. */
    call->is_unknown |=
        parameter->is_unknown || (float_members(parameter) && parameter->alignment > parameter->float_sizes);
    if (call->is_unknown)
        return place_nowhere("its place depends on a type whose way of being passed is not known");
    if (!parameter->is_indirect && (parameter->size <= CALLING_MAX_IN_REGISTERS || float_members(parameter)))
        return pass_value(call, parameter);

    const struct place address =
        pass_value(call, &(struct abi_class){.size = CALLING_WORD, .integer_words = 1});
    if (address.kind == PLACE_MEMORY)
        return place_nowhere("only its address is passed, on the stack");
    return place_in_memory(address.terms[0].input, 0, call->stack_space);
}
