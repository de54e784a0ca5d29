#include "elf/instruction.h"

#include <capstone/capstone.h>

struct decoder {
    csh capstone;
    cs_insn *decoded;
};

/*
 * Capstone allocates an index of some 30 KiB for its first instruction, and crashes if it cannot. So one is
 * decoded now, while the heap is known to have room.
 */
static bool build_index(struct decoder *decoder)
{
    void *volatile room = malloc(64 << 10);
    const uint8_t *nop = (const uint8_t *)"\x90";

    if (!room)
        return false;
    free(room);
    return cs_disasm_iter(decoder->capstone, &nop, &(size_t){1}, &(uint64_t){0}, decoder->decoded);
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

static int32_t dwarf_register(const cs_x86_op *operand)
{
    static const x86_reg in_dwarf_order[] = {
        X86_REG_RAX, X86_REG_RDX, X86_REG_RCX, X86_REG_RBX, X86_REG_RSI, X86_REG_RDI,
        X86_REG_RBP, X86_REG_RSP, X86_REG_R8,  X86_REG_R9,  X86_REG_R10, X86_REG_R11,
        X86_REG_R12, X86_REG_R13, X86_REG_R14, X86_REG_R15,
    };

    for (int32_t i = 0; operand->type == X86_OP_REG && i < (int32_t)ARRAY_SIZE(in_dwarf_order); i++)
        if (operand->reg == in_dwarf_order[i])
            return i;
    return -1;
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

bool decoder_decode(struct decoder *decoder, struct bytes code, uint64_t address, struct instruction *result)
{
    if (!code.size || !cs_disasm_iter(decoder->capstone, &code.data, &code.size, &address, decoder->decoded))
        return false;
    result->size = decoder->decoded->size;
    result->reg = dwarf_register(&decoder->decoded->detail->x86.operands[0]);
    result->is_fp_relative = is_fp_relative(decoder->decoded);
    result->kind = classify(decoder, &result->operand);
    return true;
}

bool instruction_confuses_uprobes(struct bytes code)
{
    /* The EVEX prefix, and the two forms of VEX. */
    return code.size && (code.data[0] == 0x62 || code.data[0] == 0xc4 || code.data[0] == 0xc5);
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
