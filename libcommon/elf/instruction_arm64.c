/* A64 has one size of instruction and few that matter here, so they are matched by bit masks. */
#include "elf/instruction.h"

enum {
    SIZE = 4,
    WORD = 8,
    ZERO_OR_SP = 31, /* which of the two depends on the instruction */
};

struct decoder {
    char unused;
};

struct error *decoder_new(struct decoder **result)
{
    TRY_ALLOC(*result = calloc(1, sizeof(**result)));
    return NULL;
}

void decoder_free(struct decoder *decoder)
{
    free(decoder);
}

static int32_t field(uint32_t word, unsigned low, unsigned width)
{
    return (int32_t)(word >> low & ((1U << width) - 1));
}

static int32_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return field(word, low, width) - (field(word, low + width - 1, 1) << width);
}

static enum instruction_kind write_to(int32_t reg)
{
    return reg == REGISTER_FP   ? INSTRUCTION_CLOBBER_FP
           : reg == REGISTER_LR ? INSTRUCTION_CLOBBER_LINK
                                : INSTRUCTION_PLAIN;
}

static enum instruction_kind classify_register_jump(uint32_t word)
{
    const int32_t target = field(word, 5, 5);

    if ((word & 0xfeff0000) == 0xd63f0000) /* blr, signed or not */
        return INSTRUCTION_CALL;
    if ((word & 0xfffffbff) == 0xd65f0bff) /* retaa, retab */
        return INSTRUCTION_RETURN;
    if (target == REGISTER_LR)
        return INSTRUCTION_RETURN;
    /* Stubs and tail calls use the two registers that are set aside for them. */
    return target == REGISTER_X16 || target == REGISTER_X17 ? INSTRUCTION_JUMP_VIA_SLOT
                                                            : INSTRUCTION_DEAD_END;
}

static enum instruction_kind classify_control(uint32_t word, uint64_t address, int64_t *operand)
{
    enum instruction_kind kind = INSTRUCTION_BRANCH;
    int64_t distance;

    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        kind = word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
        distance = signed_field(word, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz */
        distance = signed_field(word, 5, 19);
    } else if ((word & 0x7e000000) == 0x36000000) { /* tbz */
        distance = signed_field(word, 5, 14);
    } else if ((word & 0xfe000000) == 0xd6000000) {
        return classify_register_jump(word);
    } else if ((word & 0xff000000) == 0xd4000000) { /* of the exceptions, only svc comes back */
        return (word & 0xffe0001f) == 0xd4000001 ? INSTRUCTION_PLAIN : INSTRUCTION_DEAD_END;
    } else { /* Signing the link register is a hint instruction, and is ignored. */
        return (word & 0xfff00000) == 0xd5300000 ? write_to(field(word, 0, 5)) : INSTRUCTION_PLAIN; /* mrs */
    }
    *operand = (int64_t)(address + (uint64_t)(distance * SIZE));
    return kind;
}

struct access {
    bool is_load;
    bool is_pair;
    bool has_words; /* whole general registers, at a constant offset */
    bool writes_base;
    bool is_post_indexed;
    int32_t offset;
};

static struct access access_of(uint32_t word)
{
    const bool is_vector = field(word, 26, 1);
    const int32_t size = field(word, 30, 2);

    if ((word & 0x38000000) == 0x28000000) { /* ldp, stp */
        const int32_t mode = field(word, 23, 2), scale = is_vector ? 4 << size : size == 2 ? WORD : 4;

        return (struct access){.is_load = field(word, 22, 1) && !is_vector,
                               .is_pair = true,
                               .has_words = !is_vector && size == 2,
                               .writes_base = mode & 1,
                               .is_post_indexed = mode == 1,
                               .offset = signed_field(word, 15, 7) * scale};
    }

    struct access access = {.is_load = !is_vector && field(word, 22, 2)};
    const bool is_word = !is_vector && size == 3 && field(word, 22, 2) < 2;
    if ((word & 0x3b000000) == 0x39000000) { /* a scaled offset */
        access.has_words = is_word;
        access.offset = field(word, 10, 12) * WORD;
    } else if ((word & 0x3b200000) == 0x38000000) { /* a small one, perhaps written back */
        access.has_words = is_word;
        access.writes_base = field(word, 10, 1);
        access.is_post_indexed = field(word, 10, 2) == 1;
        access.offset = signed_field(word, 12, 9);
    }
    return access;
}

static enum instruction_kind classify_access(uint32_t word, struct instruction *result)
{
    const struct access access = access_of(word);
    const int32_t base = field(word, 5, 5), first = field(word, 0, 5);
    const int32_t second = access.is_pair ? field(word, 10, 5) : ZERO_OR_SP;

    if (base == ZERO_OR_SP) {
        result->operand = access.writes_base ? access.offset : 0;
        result->offset = access.is_post_indexed ? 0 : access.offset;
        if (access.has_words) {
            result->reg = first == ZERO_OR_SP ? -1 : first;
            result->second_reg = second == ZERO_OR_SP ? -1 : second;
            return access.is_load ? INSTRUCTION_LOAD : INSTRUCTION_STORE;
        }
        if (access.writes_base)
            return INSTRUCTION_ADD_TO_SP;
    } else if (access.writes_base && write_to(base)) {
        return write_to(base);
    }
    return access.is_load ? write_to(second == REGISTER_LR || !write_to(first) ? second : first)
                          : INSTRUCTION_PLAIN;
}

static enum instruction_kind classify_arithmetic(uint32_t word, int64_t *operand)
{
    const int32_t to = field(word, 0, 5), from = field(word, 5, 5);

    if ((word & 0xbf800000) == 0x91000000) { /* add or sub of a constant, which is also mov to and from sp */
        *operand = (int64_t)(field(word, 10, 12) << 12 * field(word, 22, 1)) * (field(word, 30, 1) ? -1 : 1);
        if (to == ZERO_OR_SP && from == ZERO_OR_SP)
            return INSTRUCTION_ADD_TO_SP;
        if (to == ZERO_OR_SP)
            return from == REGISTER_FP ? INSTRUCTION_SP_FROM_FP : INSTRUCTION_CLOBBER_SP;
        if (to == REGISTER_FP && from == ZERO_OR_SP)
            return INSTRUCTION_FP_FROM_SP;
    }
    /* These can name sp: add and sub of an extended register, and a logical operation with a constant. */
    if (to == ZERO_OR_SP &&
        ((word & 0x3fe00000) == 0x0b200000 || ((word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3)))
        return INSTRUCTION_CLOBBER_SP;
    return write_to(to);
}

static enum instruction_kind classify(uint32_t word, uint64_t address, struct instruction *result)
{
    if ((word & 0x1c000000) == 0x14000000)
        return classify_control(word, address, &result->operand);
    if ((word & 0x0a000000) == 0x08000000)
        return classify_access(word, result);
    if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        return classify_arithmetic(word, &result->operand);
    if ((word & 0xffa0f81f) == 0x0420501f) /* addvl and addpl of sp, by the size of a vector */
        return INSTRUCTION_CLOBBER_SP;
    return word >> 16 ? INSTRUCTION_PLAIN : INSTRUCTION_DEAD_END; /* udf */
}

bool decoder_decode(struct decoder *decoder, struct bytes code, uint64_t address, struct instruction *result)
{
    struct reader reader = reader_at(code, 0);
    const uint32_t word = reader_u32(&reader);

    (void)decoder;
    if (reader.failed || address % SIZE)
        return false;
    *result = (struct instruction){.size = SIZE, .reg = -1, .second_reg = -1};
    /* Loads and stores have bit 27 and not bit 25. Bits 5 to 9 are the base, unless it is a literal. */
    result->is_fp_relative = (word & 0x0a000000) == 0x08000000 && (word & 0x3b000000) != 0x18000000 &&
                             (word >> 5 & 31) == REGISTER_FP;
    result->kind = classify(word, address, result);
    return true;
}

bool instruction_confuses_uprobes(struct bytes code)
{
    (void)code;
    return false;
}

/* Only b reaches far enough. */
bool instruction_may_jump(struct bytes code, size_t at, uint64_t address, uint64_t *target)
{
    struct reader reader = reader_at(code, at);
    const uint32_t word = at % sizeof(word) ? 0 : reader_u32(&reader);

    *target = address + at + (uint64_t)a64_branch_offset(word);
    return word >> 26 == 5;
}
