/* Where the architecture's calling conventions put things, as of a function's first instruction. */
#pragma once

#include "probe/types/scope.h"

enum {
    CALLING_ARGUMENTS = 6, /* arg1 to arg6 */
    CALLING_GO_ARGUMENTS = 9,
    CALLING_WORD = 8,
    CALLING_MAX_IN_REGISTERS = 16, /* bytes of one argument */
};

/* Returns the name that the kernel's pt_regs has for a DWARF number below REGISTER_COUNT. */
const char *calling_register_name(uint32_t number);

struct place calling_argument(size_t index);
struct place calling_go_argument(size_t index, bool uses_registers);

/* For a system call's wrapper, whose one argument, `input`, points to the user's registers. */
struct place calling_syscall_argument(size_t index, uint32_t input);

/* The canonical frame address, as a value. */
static inline struct place calling_frame_address(void)
{
    return place_plus(place_of_input(INPUT_REGISTER + REGISTER_SP), ARCH_POPPED_BY_RETURN);
}

/* `offset` counts from that address. */
static inline struct place calling_stack_slot(uint64_t offset, enum vm_space space)
{
    return place_in_memory(INPUT_REGISTER + REGISTER_SP, (int64_t)(ARCH_POPPED_BY_RETURN + offset), space);
}

static inline struct place calling_result(void)
{
    return place_of_input(INPUT_REGISTER + REGISTER_RESULT);
}

enum scalar_class {
    SCALAR_INTEGER, /* pointers too */
    SCALAR_FLOAT,
    SCALAR_EXTENDED, /* long double */
};

/* As much of a type as decides how it is passed. Set `size`, then add each scalar that it holds. */
struct abi_class {
    uint64_t size;
    uint64_t alignment;
    uint8_t integer_words, float_words; /* a bit for each of the first two words */
    uint8_t float_sizes;                /* of those that it holds, ORed together */
    bool has_extended;
    bool is_misaligned;
    bool is_indirect; /* a C++ object that is passed by its address */
    bool is_unknown;  /* then neither is the place of this argument, or of any after it */
};

/* The architecture's part of abi_add_scalar(). */
void abi_classify_scalar(struct abi_class *abi, enum scalar_class class, uint64_t offset, uint64_t size);

static inline void abi_add_scalar(struct abi_class *abi, enum scalar_class class, uint64_t offset,
                                  uint64_t size)
{
    if (!size || size > CALLING_MAX_IN_REGISTERS || (size & (size - 1))) {
        abi->is_unknown = true;
        return;
    }
    abi->alignment = MAX(abi->alignment, size);
    abi->is_misaligned |= offset % size != 0;
    abi_classify_scalar(abi, class, offset, size);
}

void abi_add_bits(struct abi_class *abi, uint64_t bit_offset, uint64_t bit_size);

/* Assigns registers and stack to a function's parameters, in order. */
struct call {
    enum vm_space stack_space;
    size_t integers, floats;
    uint64_t stack_bytes;
    bool is_unknown;
};

/* A large result takes the first register for its address. A void one has size 0. */
struct call call_begin(const struct abi_class *result, enum vm_space stack_space);
struct place call_next(struct call *call, const struct abi_class *parameter);
