#include "unwind/cfi.h"

#include <dwarf.h>

#include "unwind/expression.h"

enum {
    MAX_SAVED_ROWS = 16, /* compilers save one at a time */
    SHORT_FORM = 0xc0,   /* these bits hold the operation, if any is set, and the rest its operand */
};

/* DWARF's register rules (DWARF 5, section 6.4.1). Those from RULE_OFFSET on compute a value. */
enum rule_kind {
    RULE_SAME_VALUE,
    RULE_UNDEFINED,
    RULE_OFFSET,
    RULE_VAL_OFFSET,
    RULE_REGISTER,
    RULE_EXPRESSION,
    RULE_VAL_EXPRESSION,
};

struct column {
    enum rule_kind kind;
    uint8_t base;     /* a register, or BASE_CFA */
    uint64_t operand; /* an offset from `base`; or where the expression's size is in the section */
};

struct row {
    struct column cfa;   /* RULE_VAL_OFFSET from a register, or RULE_VAL_EXPRESSION */
    uint64_t cfa_offset; /* survives DW_CFA_def_cfa_expression, as in libgcc: assembly relies on that */
    struct column registers[REGISTER_COUNT + 1]; /* all untracked registers share the last */
};

struct cfi_state {
    const struct frame_section *section;
    const struct fde *entry;
    struct reader reader;
    uint64_t location; /* the ELF address from which the row holds */
    struct row row, initial_row;
    struct row *saved;
    size_t saved_count;
};

static size_t read_column(struct cfi_state *state)
{
    const uint64_t number = reader_uleb128(&state->reader);

    return MIN(number, REGISTER_COUNT);
}

static uint8_t read_base(struct cfi_state *state)
{
    const size_t column = read_column(state);

    return column < REGISTER_COUNT ? (uint8_t)column : BASE_UNKNOWN;
}

static uint64_t read_offset(struct cfi_state *state, bool is_signed)
{
    return (is_signed ? (uint64_t)reader_sleb128(&state->reader) : reader_uleb128(&state->reader)) *
           (uint64_t)state->entry->data_alignment;
}

static struct column read_expression(struct cfi_state *state, enum rule_kind kind)
{
    const struct column rule = {.kind = kind, .operand = state->reader.position};

    reader_take(&state->reader, reader_uleb128(&state->reader));
    return rule;
}

static void set_register(struct cfi_state *state, uint8_t operation, size_t column)
{
    struct column *rule = &state->row.registers[column];

    switch (operation) {
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        *rule = (struct column){RULE_OFFSET, BASE_CFA,
                                read_offset(state, operation == DW_CFA_offset_extended_sf)};
        break;
    case DW_CFA_GNU_negative_offset_extended:
        *rule = (struct column){RULE_OFFSET, BASE_CFA, -read_offset(state, false)};
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        *rule =
            (struct column){RULE_VAL_OFFSET, BASE_CFA, read_offset(state, operation == DW_CFA_val_offset_sf)};
        break;
    case DW_CFA_register:
        *rule = (struct column){.kind = RULE_REGISTER, .base = read_base(state)};
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        *rule =
            read_expression(state, operation == DW_CFA_expression ? RULE_EXPRESSION : RULE_VAL_EXPRESSION);
        break;
    case DW_CFA_restore:
    case DW_CFA_restore_extended:
        *rule = state->initial_row.registers[column];
        break;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        *rule = (struct column){.kind = operation == DW_CFA_undefined ? RULE_UNDEFINED : RULE_SAME_VALUE};
        break;
    default:
        state->reader.failed = true;
    }
}

static void set_cfa(struct cfi_state *state, uint8_t operation)
{
    struct row *row = &state->row;

    if (operation != DW_CFA_def_cfa_offset && operation != DW_CFA_def_cfa_offset_sf)
        row->cfa = (struct column){.kind = RULE_VAL_OFFSET, .base = read_base(state)};
    if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_offset)
        row->cfa_offset = reader_uleb128(&state->reader);
    else if (operation != DW_CFA_def_cfa_register)
        row->cfa_offset = read_offset(state, true);
    if (row->cfa.kind == RULE_VAL_OFFSET)
        row->cfa.operand = row->cfa_offset;
}

static void execute(struct cfi_state *state)
{
    struct reader *reader = &state->reader;
    const uint8_t byte = reader_u8(reader), operation = byte & SHORT_FORM ?: byte,
                  operand = byte & (uint8_t)~SHORT_FORM;

    switch (operation) {
    case DW_CFA_advance_loc:
        state->location += operand * state->entry->code_alignment;
        break;
    case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
        state->location +=
            reader_unsigned(reader, 1U << (operation - DW_CFA_advance_loc1)) * state->entry->code_alignment;
        break;
    case DW_CFA_set_loc:
        state->location = frame_read_address(state->section, reader, state->entry->address_encoding);
        break;
    case DW_CFA_def_cfa ... DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_sf ... DW_CFA_def_cfa_offset_sf:
        set_cfa(state, operation);
        break;
    case DW_CFA_def_cfa_expression:
        state->row.cfa = read_expression(state, RULE_VAL_EXPRESSION);
        break;
    case DW_CFA_remember_state:
        if (!(reader->failed = state->saved_count == MAX_SAVED_ROWS))
            state->saved[state->saved_count++] = state->row;
        break;
    case DW_CFA_restore_state:
        if (!(reader->failed = !state->saved_count))
            state->row = state->saved[--state->saved_count];
        break;
    case DW_CFA_GNU_args_size:
        reader_uleb128(reader);
        break;
    case DW_CFA_AARCH64_negate_ra_state: /* strip_pac() needs no such state */
    case DW_CFA_nop:
        break;
    case DW_CFA_offset:
    case DW_CFA_restore:
        set_register(state, operation, MIN(operand, REGISTER_COUNT));
        break;
    default:
        set_register(state, operation, read_column(state));
    }
}

static bool run_until(struct cfi_state *state, struct reader instructions, uint64_t elf_address)
{
    for (state->reader = instructions; reader_left(&state->reader) && state->location <= elf_address;)
        execute(state);
    return !state->reader.failed;
}

static struct formula to_formula(const struct cfi_state *state, const struct column *rule,
                                 struct arena *arena)
{
    const bool load = rule->kind == RULE_OFFSET || rule->kind == RULE_EXPRESSION;

    if (rule->kind != RULE_EXPRESSION && rule->kind != RULE_VAL_EXPRESSION)
        return (struct formula){.base = rule->base, .load = load, .offset = (int64_t)rule->operand};

    struct reader reader = reader_at(state->section->bytes, rule->operand);
    const struct expression *expression =
        expression_decode(reader_take(&reader, reader_uleb128(&reader)), rule != &state->row.cfa, arena);
    return (struct formula){
        .base = expression ? BASE_EXPRESSION : BASE_UNKNOWN, .load = load, .expression = expression};
}

const struct rule *cfi_program_rule(const struct frame_section *section, const struct fde *entry,
                                    uint64_t elf_address, struct arena *arena)
{
    struct row saved[MAX_SAVED_ROWS];
    struct cfi_state state = {.section = section, .entry = entry, .location = entry->start, .saved = saved};

    if (entry->return_column >= REGISTER_COUNT ||
        !run_until(&state, entry->initial_instructions, elf_address))
        return NULL;
    state.initial_row = state.row;
    if (!run_until(&state, entry->instructions, elf_address) || state.row.cfa.kind == RULE_SAME_VALUE)
        return NULL;

    /* A link register that has not been saved still holds the return address. */
    struct column *pc = &state.row.registers[REGISTER_PC];
    *pc = state.row.registers[entry->return_column];
    if (pc->kind == RULE_SAME_VALUE && entry->return_column != REGISTER_PC)
        *pc = (struct column){.kind = RULE_REGISTER, .base = (uint8_t)entry->return_column};
    /* The call overwrote the caller's link register. */
    if (entry->return_column != REGISTER_PC && !entry->is_signal)
        state.row.registers[entry->return_column].kind = RULE_UNDEFINED;

    struct restore restores[REGISTER_COUNT];
    struct rule rule = {
        .is_root = pc->kind == RULE_UNDEFINED,
        .is_signal = entry->is_signal,
        .cfa = to_formula(&state, &state.row.cfa, arena),
        .restores = restores,
    };
    for (uint32_t reg = 0; reg < REGISTER_COUNT; reg++)
        if (state.row.registers[reg].kind >= RULE_OFFSET)
            restores[rule.restore_count++] =
                (struct restore){reg, to_formula(&state, &state.row.registers[reg], arena)};
    return rule_copy(&rule, arena);
}

/*
 * A lookup runs its FDE's instructions from the start, so a hostile file could make each lookup cost a
 * megabyte. These bound the bytes run per section. Few real FDEs reach a tenth of BUDGET_PER_LOOKUP.
 */
enum {
    INITIAL_BUDGET = 32 << 20,
    BUDGET_PER_LOOKUP = 16 << 10,
};

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct fde_position *)a)->start, ((const struct fde_position *)b)->start);
}

/* If memory runs out, the index covers only the FDEs read so far. */
static void index_fdes(struct cfi *cfi)
{
    struct fde entry;
    uint64_t offset = 0;

    do {
        if (fde_at(&cfi->section, offset, &entry) &&
            !VECTOR_PUSH(&cfi->fdes, (struct fde_position){entry.start, offset}))
            break;
    } while (fde_skip(&cfi->section, &offset));
    VECTOR_SORT(&cfi->fdes, by_start);
}

struct cfi cfi_from_eh_frame(const struct object *object)
{
    struct cfi cfi = {.section = eh_frame_of(object), .index = eh_frame_hdr_of(object)};

    if (!cfi.index.rows.size)
        index_fdes(&cfi);
    return cfi;
}

struct cfi cfi_from_debug_frame(const struct object *object)
{
    struct cfi cfi = {.section = debug_frame_of(object)};

    index_fdes(&cfi);
    return cfi;
}

void cfi_deinit(struct cfi *cfi)
{
    free(cfi->fdes.items);
}

static bool find_fde(const struct cfi *cfi, uint64_t elf_address, struct fde *entry)
{
    const size_t below = VECTOR_UPPER_BOUND(&cfi->fdes, start, elf_address);
    uint64_t entry_address;

    if (below)
        return fde_at(&cfi->section, cfi->fdes.items[below - 1].offset, entry);
    return eh_frame_hdr_find(&cfi->index, elf_address, &entry_address) &&
           fde_at(&cfi->section, entry_address - cfi->section.elf_address, entry);
}

const struct rule *cfi_rule(struct cfi *cfi, uint64_t elf_address, struct arena *arena)
{
    struct fde entry;

    if (!find_fde(cfi, elf_address, &entry) || elf_address < entry.start || elf_address >= entry.end)
        return NULL;

    const int64_t cost =
        (int64_t)(reader_left(&entry.initial_instructions) + reader_left(&entry.instructions));
    cfi->overspent = MAX(cfi->overspent - BUDGET_PER_LOOKUP, 0);
    if (cfi->overspent + cost > INITIAL_BUDGET)
        return NULL;
    cfi->overspent += cost;
    return cfi_program_rule(&cfi->section, &entry, elf_address, arena);
}
