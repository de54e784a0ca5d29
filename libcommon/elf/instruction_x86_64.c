#include "elf/instruction.h"

#include <capstone/capstone.h>

#include "elf/vector_instruction_x86_64.h"

struct decoder {
    csh capstone;
    cs_insn *decoded;
};

/*
 * Capstone allocates an index of some 30 KiB for its first instruction, and crashes if it cannot. So one is
 * decoded at once, with a block in hand. Freeing that first would not do: another thread could take it.
 */
#define SPARE_SIZE (64 << 10)
static __thread void *spare;

static void *calloc_or_spare(size_t count, size_t size)
{
    return calloc(count, size) ?: count * size <= SPARE_SIZE ? TAKE(spare) : NULL;
}

static bool build_index(struct decoder *decoder)
{
    static const cs_opt_mem allocator = {malloc, calloc_or_spare, realloc, free, vsnprintf};
    const uint8_t *nop = (const uint8_t *)"\x90";

    cs_option(0, CS_OPT_MEM, (size_t)&allocator);

    const bool is_built =
        (spare = calloc(1, SPARE_SIZE)) &&
        cs_disasm_iter(decoder->capstone, &nop, &(size_t){1}, &(uint64_t){0}, decoder->decoded);
    free(TAKE(spare));
    return is_built;
}

struct error *decoder_new(struct decoder **result)
{
    AUTO(decoder) struct decoder *decoder = calloc(1, sizeof(*decoder));
    TRY_ALLOC(decoder);

    const cs_err status = cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->capstone);
    if (status != CS_ERR_OK)
        return error_new("cannot start the instruction decoder: %s", cs_strerror(status));
    cs_option(decoder->capstone, CS_OPT_DETAIL, CS_OPT_ON);
    TRY_ALLOC(decoder->decoded = cs_malloc(decoder->capstone));
    TRY_ALLOC(build_index(decoder));
    *result = TAKE(decoder);
    return NULL;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->decoded)
        cs_free(decoder->decoded, 1);
    cs_close(&decoder->capstone);
    free(decoder);
}

/* By DWARF number: each register, and then its parts. */
static const x86_reg registers[][5] = {
    {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
    {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
    {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
    {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
    {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
    {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
    {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
    {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
    {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B},
    {X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B},
    {X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B},
    {X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B},
    {X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B},
    {X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B},
    {X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B},
    {X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B},
};

static int32_t dwarf_number(x86_reg reg)
{
    for (int32_t i = 0; i < (int32_t)ARRAY_SIZE(registers); i++)
        if (reg == registers[i][0])
            return i;
    return -1;
}

static int32_t dwarf_register(const cs_x86_op *operand)
{
    return operand->type == X86_OP_REG ? dwarf_number(operand->reg) : -1;
}

/* Returns the bit of the general register that `part` belongs to, or 0. */
static uint32_t register_bit(unsigned int part)
{
    for (size_t i = 0; part != X86_REG_INVALID && i < ARRAY_SIZE(registers); i++)
        for (size_t j = 0; j < ARRAY_SIZE(registers[i]); j++)
            if (part == registers[i][j])
                return 1U << i;
    return 0;
}

/* Matches `mov to, from` and `lea to, [from + offset]`. */
static bool copies_register(const cs_insn *insn, x86_reg from, int64_t *offset)
{
    const cs_x86_op *source = &insn->detail->x86.operands[1];

    *offset = insn->id == X86_INS_LEA ? source->mem.disp : 0;
    if (insn->id == X86_INS_LEA)
        return source->mem.base == from && source->mem.index == X86_REG_INVALID;
    return insn->id == X86_INS_MOV && source->type == X86_OP_REG && source->reg == from;
}

static enum instruction_kind classify_sp_write(const cs_insn *insn, int64_t *operand)
{
    const cs_x86_op *source = &insn->detail->x86.operands[1];

    if ((insn->id == X86_INS_ADD || insn->id == X86_INS_SUB) && source->type == X86_OP_IMM) {
        *operand = insn->id == X86_INS_ADD ? source->imm : -source->imm;
        return INSTRUCTION_ADD_TO_SP;
    }
    if (copies_register(insn, X86_REG_RSP, operand))
        return INSTRUCTION_ADD_TO_SP;
    return copies_register(insn, X86_REG_RBP, operand) ? INSTRUCTION_SP_FROM_FP : INSTRUCTION_CLOBBER_SP;
}

static enum instruction_kind classify(const struct decoder *decoder, int64_t *operand)
{
    const cs_insn *insn = decoder->decoded;
    const cs_x86_op *first = &insn->detail->x86.operands[0];

    *operand = first->type == X86_OP_IMM ? first->imm : 0;
    switch (insn->id) {
    case X86_INS_PUSH:
    case X86_INS_PUSHFQ:
        return INSTRUCTION_PUSH;
    case X86_INS_POP:
    case X86_INS_POPFQ:
        return INSTRUCTION_POP;
    case X86_INS_LEAVE:
        return INSTRUCTION_LEAVE;
    case X86_INS_CALL:
        return INSTRUCTION_CALL;
    case X86_INS_RET:
        return INSTRUCTION_RETURN;
    case X86_INS_HLT:
    case X86_INS_INT3:
    case X86_INS_UD2:
        return INSTRUCTION_DEAD_END;
    case X86_INS_JMP:
        if (first->type == X86_OP_MEM && first->mem.base == X86_REG_RIP)
            return INSTRUCTION_JUMP_VIA_SLOT;
        return first->type == X86_OP_IMM ? INSTRUCTION_JUMP : INSTRUCTION_DEAD_END;
    default:
        break;
    }
    if (cs_insn_group(decoder->capstone, insn, CS_GRP_JUMP) && first->type == X86_OP_IMM)
        return INSTRUCTION_BRANCH;
    if (first->type != X86_OP_REG || insn->id == X86_INS_CMP || insn->id == X86_INS_TEST)
        return INSTRUCTION_PLAIN;
    if (first->reg == X86_REG_RSP || first->reg == X86_REG_ESP)
        return classify_sp_write(insn, operand);
    if (first->reg == X86_REG_RBP || first->reg == X86_REG_EBP)
        return copies_register(insn, X86_REG_RSP, operand) ? INSTRUCTION_FP_FROM_SP : INSTRUCTION_CLOBBER_FP;
    return INSTRUCTION_PLAIN;
}

static bool is_fp_relative(const cs_insn *insn)
{
    const cs_x86 *x86 = &insn->detail->x86;

    for (size_t i = 0; i < x86->op_count; i++)
        if (x86->operands[i].type == X86_OP_MEM && x86->operands[i].mem.base == X86_REG_RBP)
            return insn->id != X86_INS_NOP;
    return false;
}

/* Capstone leaves the access of some operands blank. Those count as written. */
static uint32_t written_registers(const cs_insn *insn)
{
    const cs_detail *detail = insn->detail;
    uint32_t written = 0;

    for (size_t i = 0; i < detail->regs_write_count; i++)
        written |= register_bit(detail->regs_write[i]);
    for (size_t i = 0; i < detail->x86.op_count; i++)
        if (detail->x86.operands[i].type == X86_OP_REG && detail->x86.operands[i].access != CS_AC_READ)
            written |= register_bit(detail->x86.operands[i].reg);
    if (insn->id == X86_INS_SYSCALL)
        written |= 1U << REGISTER_AX | 1U << REGISTER_CX | 1U << REGISTER_R11;
    return written;
}

/* Returns the base of an operand in memory that has no index, or -1. */
static int32_t sole_base(const cs_x86_op *operand)
{
    return operand->type == X86_OP_MEM && operand->mem.index == X86_REG_INVALID
               ? dwarf_number(operand->mem.base)
               : -1;
}

static enum move_kind classify_move(const cs_insn *insn, struct instruction *result)
{
    const cs_x86_op *to = &insn->detail->x86.operands[0], *from = to + 1;

    if (insn->id != X86_INS_MOV && insn->id != X86_INS_LEA)
        return MOVE_NONE;
    result->second_reg = insn->id == X86_INS_LEA ? sole_base(from) : dwarf_register(from);
    result->offset = (int32_t)(to->type == X86_OP_MEM     ? to->mem.disp
                               : from->type == X86_OP_MEM ? from->mem.disp
                                                          : 0);
    if (result->second_reg >= 0)
        return result->reg >= 0 ? MOVE_REGISTER : sole_base(to) == REGISTER_SP ? MOVE_TO_STACK : MOVE_NONE;
    return result->reg >= 0 && sole_base(from) == REGISTER_SP ? MOVE_FROM_STACK : MOVE_NONE;
}

bool decoder_decode(struct decoder *decoder, struct bytes code, uint64_t address, struct instruction *result)
{
    const cs_insn *insn = decoder->decoded;

    if (vector_instruction_decode(code, result))
        return true;
    if (!code.size || !cs_disasm_iter(decoder->capstone, &code.data, &code.size, &address, decoder->decoded))
        return false;
    *result = (struct instruction){
        .size = insn->size,
        .reg = dwarf_register(&insn->detail->x86.operands[0]),
        .second_reg = -1,
        .written = written_registers(insn),
        .is_fp_relative = is_fp_relative(insn),
    };
    result->kind = classify(decoder, &result->operand);
    result->move = classify_move(insn, result);
    return true;
}

bool instruction_confuses_uprobes(struct bytes code)
{
    return code.size && is_vector_prefix(code.data[0]);
}

/* e9 is jmp, and 0f 80 to 0f 8f are the conditional ones. */
bool instruction_may_jump(struct bytes code, size_t at, uint64_t address, uint64_t *target)
{
    const bool is_branch = code.data[at] == 0x0f && at + 1 < code.size && (code.data[at + 1] & 0xf0) == 0x80;
    if (code.data[at] != 0xe9 && !is_branch)
        return false;

    struct reader reader = reader_at(code, at + 1 + is_branch);
    const int64_t distance = reader_signed(&reader, sizeof(int32_t));

    *target = address + reader.position + (uint64_t)distance;
    return !reader.failed;
}
