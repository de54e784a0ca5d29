#include "elf/vector_instruction_x86_64.h"

enum opcode_map {
    MAP_0F = 1,
    MAP_0F38 = 2,
    MAP_0F3A = 3,
    MAP_5 = 5, /* these two are AVX512-FP16's */
    MAP_6 = 6,
};

#define OPCODE(map, byte) ((unsigned int)(map) << 8 | (byte))

enum {
    VZEROUPPER = OPCODE(MAP_0F, 0x77), /* and vzeroall: the only ones with no ModRM byte */
    MOD_REGISTER = 3,
    RM_HAS_SIB = 4,
    ENCODED_RBP = 5,
};

/* The fields of an instruction, by Intel's names. Registers have their four-bit encodings. */
struct fields {
    unsigned int opcode; /* an OPCODE() */
    unsigned int pp;     /* the implied prefix: none, 66, f3 or f2 */
    unsigned int vvvv;
    unsigned int mod;
    unsigned int reg;
    unsigned int rm; /* for an operand in memory, its base */
};

/* Reads as far as the opcode. Of `reg` and `rm`, that gives the highest bit. */
static bool read_opcode(struct reader *reader, struct fields *fields)
{
    const uint8_t prefix = reader_u8(reader);
    if (!is_vector_prefix(prefix))
        return false;

    const unsigned int first = reader_u8(reader), second = prefix == PREFIX_VEX2 ? first : reader_u8(reader);
    const unsigned int map = prefix == PREFIX_VEX2 ? MAP_0F : first & (prefix == PREFIX_EVEX ? 0x0f : 0x1f);

    if (prefix == PREFIX_EVEX)
        reader_u8(reader); /* the mask register and the vector's length */
    *fields = (struct fields){
        .opcode = OPCODE(map, reader_u8(reader)),
        .pp = second & 3,
        .vvvv = ~second >> 3 & 15,
        .reg = ~first >> 4 & 8,
        .rm = prefix == PREFIX_VEX2 ? 0 : ~first >> 2 & 8,
    };
    return (map >= MAP_0F && map <= MAP_0F3A) || (prefix == PREFIX_EVEX && (map == MAP_5 || map == MAP_6));
}

/* Reads the ModRM byte, the SIB byte and the displacement. */
static void read_operands(struct reader *reader, struct fields *fields)
{
    const unsigned int modrm = reader_u8(reader);

    fields->mod = modrm >> 6;
    fields->reg |= modrm >> 3 & 7;

    const bool has_sib = fields->mod != MOD_REGISTER && (modrm & 7) == RM_HAS_SIB;
    const unsigned int base = (has_sib ? reader_u8(reader) : modrm) & 7;

    fields->rm |= base;
    reader_take(reader, fields->mod == 2 || (fields->mod == 0 && base == ENCODED_RBP) ? 4 : fields->mod == 1);
}

static bool has_immediate(unsigned int opcode)
{
    switch (opcode) {
    case OPCODE(MAP_0F, 0x70)... OPCODE(MAP_0F, 0x73): /* shuffles and shifts */
    case OPCODE(MAP_0F, 0xc2):                         /* vcmpps */
    case OPCODE(MAP_0F, 0xc4)... OPCODE(MAP_0F, 0xc6): /* vpinsrw, vpextrw, vshufps */
        return true;
    default:
        return opcode >> 8 == MAP_0F3A;
    }
}

static uint32_t bit_of(unsigned int encoding)
{
    static const uint8_t dwarf_numbers[] = {REGISTER_AX, REGISTER_CX, REGISTER_DX, REGISTER_BX,
                                            REGISTER_SP, REGISTER_FP, REGISTER_SI, REGISTER_DI};

    return 1U << (encoding < ARRAY_SIZE(dwarf_numbers) ? dwarf_numbers[encoding] : encoding);
}

/* Few of these instructions have a result in a general register. */
static uint32_t written_registers(const struct fields *fields)
{
    const uint32_t reg = bit_of(fields->reg), rm = fields->mod == MOD_REGISTER ? bit_of(fields->rm) : 0;
    const bool is_scalar = fields->pp >= 2;

    switch (fields->opcode) {
    case OPCODE(MAP_0F, 0x2c)... OPCODE(MAP_0F, 0x2d): /* vcvtsd2si and its like */
    case OPCODE(MAP_0F, 0x78)... OPCODE(MAP_0F, 0x79):
    case OPCODE(MAP_5, 0x2c)... OPCODE(MAP_5, 0x2d):
    case OPCODE(MAP_5, 0x78)... OPCODE(MAP_5, 0x79):
        return is_scalar ? reg : 0;
    case OPCODE(MAP_0F, 0x50):                             /* vmovmskps */
    case OPCODE(MAP_0F, 0x93):                             /* kmov */
    case OPCODE(MAP_0F, 0xc5):                             /* vpextrw */
    case OPCODE(MAP_0F, 0xd7):                             /* vpmovmskb */
    case OPCODE(MAP_0F38, 0xe0)... OPCODE(MAP_0F38, 0xef): /* cmpccxadd */
    case OPCODE(MAP_0F38, 0xf2):                           /* andn */
    case OPCODE(MAP_0F38, 0xf5):                           /* bzhi, pdep, pext */
    case OPCODE(MAP_0F38, 0xf7):                           /* bextr, and shifts */
    case OPCODE(MAP_0F3A, 0xf0):                           /* rorx */
        return reg;
    case OPCODE(MAP_0F, 0x7e): /* vmovd, vmovq, vmovw */
    case OPCODE(MAP_5, 0x7e):
        return is_scalar ? 0 : rm;
    case OPCODE(MAP_0F3A, 0x14)... OPCODE(MAP_0F3A, 0x17): /* vpextrb to vextractps */
        return rm;
    case OPCODE(MAP_0F38, 0xf3): /* blsr, blsmsk, blsi */
        return bit_of(fields->vvvv);
    case OPCODE(MAP_0F38, 0xf6): /* mulx */
        return reg | bit_of(fields->vvvv);
    case OPCODE(MAP_0F3A, 0x61): /* vpcmpestri, vpcmpistri */
    case OPCODE(MAP_0F3A, 0x63):
        return 1U << REGISTER_CX;
    default:
        return 0;
    }
}

bool vector_instruction_decode(struct bytes code, struct instruction *result)
{
    struct reader reader = reader_at(code, 0);
    struct fields fields;

    if (!read_opcode(&reader, &fields))
        return false;
    if (fields.opcode != VZEROUPPER)
        read_operands(&reader, &fields);
    reader_take(&reader, has_immediate(fields.opcode));

    const uint32_t written = written_registers(&fields);
    *result = (struct instruction){
        .kind = written >> REGISTER_SP & 1   ? INSTRUCTION_CLOBBER_SP
                : written >> REGISTER_FP & 1 ? INSTRUCTION_CLOBBER_FP
                                             : INSTRUCTION_PLAIN,
        .size = (uint32_t)reader.position,
        .reg = -1,
        .second_reg = -1,
        .written = written,
        .is_fp_relative = fields.rm == ENCODED_RBP && (fields.mod == 1 || fields.mod == 2),
    };
    return !reader.failed;
}
