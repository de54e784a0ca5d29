#include "unwind/cfi.h"

#include <dwarf.h>

#include "unwind/expression.h"

enum {
    MAX_SAVED_ROWS = 16, /* compilers save one at a time */
    SHORT_FORM = 0xc0,   /* these bits hold the operation, if any is set, and the rest its operand */
};

/* Where one value of the caller's is. */
struct cell {
    enum {
        CELL_UNCHANGED,
        CELL_UNDEFINED,
        CELL_SUM,        /* `base` plus `number` */
        CELL_EXPRESSION, /* at the offset `number` in the section, after its size */
    } kind;
    uint8_t base;
    bool load;
    uint64_t number;
};

struct row {
    struct cell cfa;
    uint64_t cfa_offset; /* outlasts an expression, as it does for libgcc and hand-written code that counts on
                            that */

    struct cell
        registers[REGISTER_COUNT + 1]; /* the last takes what is said of those that we do not follow */
};

struct run {
    const struct frame_section *section;
    const struct fde *entry;
    struct reader reader;
    uint64_t reached; /* the ELF address from which the row holds */
    struct row row, first_row;
    struct row *saved;
    size_t saved_count;
};

static size_t read_column(struct run *run)
{
    const uint64_t number = reader_uleb128(&run->reader);

    return MIN(number, REGISTER_COUNT);
}

static uint8_t read_base(struct run *run)
{
    const size_t column = read_column(run);

    return column < REGISTER_COUNT ? (uint8_t)column : BASE_UNKNOWN;
}

static uint64_t read_offset(struct run *run, bool is_signed)
{
    return (is_signed ? (uint64_t)reader_sleb128(&run->reader) : reader_uleb128(&run->reader)) *
           (uint64_t)run->entry->data_alignment;
}

static struct cell from_cfa(uint64_t offset, bool load)
{
    return (struct cell){CELL_SUM, BASE_CFA, load, offset};
}

static struct cell read_expression(struct run *run, bool load)
{
    const struct cell cell = {.kind = CELL_EXPRESSION, .load = load, .number = run->reader.position};

    reader_take(&run->reader, reader_uleb128(&run->reader));
    return cell;
}

static void set_register(struct run *run, uint8_t operation, size_t column)
{
    struct cell *cell = &run->row.registers[column];

    switch (operation) {
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        *cell = from_cfa(read_offset(run, operation == DW_CFA_offset_extended_sf), true);
        break;
    case DW_CFA_GNU_negative_offset_extended:
        *cell = from_cfa(-read_offset(run, false), true);
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        *cell = from_cfa(read_offset(run, operation == DW_CFA_val_offset_sf), false);
        break;
    case DW_CFA_register:
        *cell = (struct cell){.kind = CELL_SUM, .base = read_base(run)};
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        *cell = read_expression(run, operation == DW_CFA_expression);
        break;
    case DW_CFA_restore:
    case DW_CFA_restore_extended:
        *cell = run->first_row.registers[column];
        break;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        *cell = (struct cell){.kind = operation == DW_CFA_undefined ? CELL_UNDEFINED : CELL_UNCHANGED};
        break;
    default:
        run->reader.failed = true;
    }
}

static void set_cfa(struct run *run, uint8_t operation)
{
    struct row *row = &run->row;

    if (operation != DW_CFA_def_cfa_offset && operation != DW_CFA_def_cfa_offset_sf)
        row->cfa = (struct cell){.kind = CELL_SUM, .base = read_base(run)};
    if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_offset)
        row->cfa_offset = reader_uleb128(&run->reader);
    else if (operation != DW_CFA_def_cfa_register)
        row->cfa_offset = read_offset(run, true);
    if (row->cfa.kind == CELL_SUM)
        row->cfa.number = row->cfa_offset;
}

static void execute(struct run *run)
{
    struct reader *reader = &run->reader;
    const uint8_t byte = reader_u8(reader), operation = byte & SHORT_FORM ?: byte,
                  operand = byte & (uint8_t)~SHORT_FORM;

    switch (operation) {
    case DW_CFA_advance_loc:
        run->reached += operand * run->entry->code_alignment;
        break;
    case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
        run->reached +=
            reader_unsigned(reader, 1U << (operation - DW_CFA_advance_loc1)) * run->entry->code_alignment;
        break;
    case DW_CFA_set_loc:
        run->reached = frame_read_address(run->section, reader, run->entry->address_encoding);
        break;
    case DW_CFA_def_cfa ... DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_sf ... DW_CFA_def_cfa_offset_sf:
        set_cfa(run, operation);
        break;
    case DW_CFA_def_cfa_expression:
        run->row.cfa = read_expression(run, false);
        break;
    case DW_CFA_remember_state:
        if (!(reader->failed = run->saved_count == MAX_SAVED_ROWS))
            run->saved[run->saved_count++] = run->row;
        break;
    case DW_CFA_restore_state:
        if (!(reader->failed = !run->saved_count))
            run->row = run->saved[--run->saved_count];
        break;
    case DW_CFA_GNU_args_size:
        reader_uleb128(reader);
        break;
    case DW_CFA_AARCH64_negate_ra_state: /* whether a return address is signed can be seen from itself */
    case DW_CFA_nop:
        break;
    case DW_CFA_offset:
    case DW_CFA_restore:
        set_register(run, operation, MIN(operand, REGISTER_COUNT));
        break;
    default:
        set_register(run, operation, read_column(run));
    }
}

static bool run_until(struct run *run, struct reader instructions, uint64_t elf_address)
{
    for (run->reader = instructions; reader_left(&run->reader) && run->reached <= elf_address;)
        execute(run);
    return !run->reader.failed;
}

static struct formula to_formula(const struct run *run, const struct cell *cell, struct arena *arena)
{
    if (cell->kind == CELL_SUM)
        return (struct formula){.base = cell->base, .load = cell->load, .offset = (int64_t)cell->number};

    struct reader reader = reader_at(run->section->bytes, cell->number);
    const struct expression *expression =
        expression_decode(reader_take(&reader, reader_uleb128(&reader)), cell != &run->row.cfa, arena);
    return (struct formula){
        .base = expression ? BASE_EXPRESSION : BASE_UNKNOWN, .load = cell->load, .expression = expression};
}

const struct rule *cfi_program_rule(const struct frame_section *section, const struct fde *entry,
                                    uint64_t elf_address, struct arena *arena)
{
    struct row saved[MAX_SAVED_ROWS];
    struct run run = {.section = section, .entry = entry, .reached = entry->start, .saved = saved};

    if (entry->return_column >= REGISTER_COUNT || !run_until(&run, entry->initial_instructions, elf_address))
        return NULL;
    run.first_row = run.row;
    if (!run_until(&run, entry->instructions, elf_address) || run.row.cfa.kind == CELL_UNCHANGED)
        return NULL;

    /* A link register that has not been saved still holds the return address. */
    struct cell *pc = &run.row.registers[REGISTER_PC];
    *pc = run.row.registers[entry->return_column];
    if (pc->kind == CELL_UNCHANGED && entry->return_column != REGISTER_PC)
        *pc = (struct cell){.kind = CELL_SUM, .base = (uint8_t)entry->return_column};
    /* What the caller had in it was lost by the call. */
    if (entry->return_column != REGISTER_PC && !entry->is_signal)
        run.row.registers[entry->return_column].kind = CELL_UNDEFINED;

    struct restore restores[REGISTER_COUNT];
    struct rule rule = {
        .is_root = pc->kind == CELL_UNDEFINED,
        .is_signal = entry->is_signal,
        .cfa = to_formula(&run, &run.row.cfa, arena),
        .restores = restores,
    };
    for (uint32_t reg = 0; reg < REGISTER_COUNT; reg++)
        if (run.row.registers[reg].kind >= CELL_SUM)
            restores[rule.restore_count++] =
                (struct restore){reg, to_formula(&run, &run.row.registers[reg], arena)};
    return rule_copy(&rule, arena);
}

/*
 * A lookup runs its function's instructions from the start, so a file could make each cost a megabyte. These
 * bound the bytes that are run for one section. Few real functions have a tenth of the second.
 */
enum {
    FIRST_ALLOWANCE = 32 << 20,
    ALLOWANCE_PER_LOOKUP = 16 << 10,
};

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct cfi_place *)a)->start, ((const struct cfi_place *)b)->start);
}

/* Where memory runs out, less is covered. */
static void list_places(struct cfi *cfi)
{
    struct fde entry;
    uint64_t offset = 0;

    do {
        if (fde_at(&cfi->section, offset, &entry) &&
            !VECTOR_PUSH(&cfi->places, (struct cfi_place){entry.start, offset}))
            break;
    } while (fde_skip(&cfi->section, &offset));
    VECTOR_SORT(&cfi->places, by_start);
}

struct cfi cfi_from_eh_frame(const struct object *object)
{
    struct cfi cfi = {.section = eh_frame_of(object), .index = eh_frame_hdr_of(object)};

    if (!cfi.index.rows.size)
        list_places(&cfi);
    return cfi;
}

struct cfi cfi_from_debug_frame(const struct object *object)
{
    struct cfi cfi = {.section = debug_frame_of(object)};

    list_places(&cfi);
    return cfi;
}

void cfi_deinit(struct cfi *cfi)
{
    free(cfi->places.items);
}

static bool find_entry(const struct cfi *cfi, uint64_t elf_address, struct fde *entry)
{
    const size_t below = VECTOR_UPPER_BOUND(&cfi->places, start, elf_address);
    uint64_t entry_address;

    if (below)
        return fde_at(&cfi->section, cfi->places.items[below - 1].offset, entry);
    return eh_frame_hdr_find(&cfi->index, elf_address, &entry_address) &&
           fde_at(&cfi->section, entry_address - cfi->section.elf_address, entry);
}

const struct rule *cfi_rule(struct cfi *cfi, uint64_t elf_address, struct arena *arena)
{
    struct fde entry;

    if (!find_entry(cfi, elf_address, &entry) || elf_address < entry.start || elf_address >= entry.end)
        return NULL;

    const int64_t cost =
        (int64_t)(reader_left(&entry.initial_instructions) + reader_left(&entry.instructions));
    cfi->overspent = MAX(cfi->overspent - ALLOWANCE_PER_LOOKUP, 0);
    if (cfi->overspent + cost > FIRST_ALLOWANCE)
        return NULL;
    cfi->overspent += cost;
    return cfi_program_rule(&cfi->section, &entry, elf_address, arena);
}
