#include "dwarf/lines.h"

#include <dwarf.h>

#include "dwarf/sections.h"

enum {
    MAX_ENTRIES = 1 << 20,
    MAX_FIELDS = 16, /* DWARF 5 defines five */
};

struct field {
    uint64_t number;
    const char *string;
};

static struct field read_field(const struct dwarf_file *file, struct reader *header, uint64_t form,
                               size_t offset_size)
{
    switch (form) {
    case DW_FORM_string:
        return (struct field){0, reader_string(header)};
    case DW_FORM_line_strp:
        return (struct field){
            0, bytes_string_at(file->own.entries.parts[PART_LINE_STR], reader_unsigned(header, offset_size))};
    case DW_FORM_strp:
        return (struct field){
            0, bytes_string_at(file->own.entries.parts[PART_STR], reader_unsigned(header, offset_size))};
    case DW_FORM_udata:
        return (struct field){reader_uleb128(header), ""};
    case DW_FORM_data1:
        return (struct field){reader_u8(header), ""};
    case DW_FORM_data2:
        return (struct field){reader_u16(header), ""};
    case DW_FORM_data4:
        return (struct field){reader_u32(header), ""};
    case DW_FORM_data8:
        return (struct field){reader_u64(header), ""};
    case DW_FORM_data16:
        reader_take(header, 16);
        break;
    case DW_FORM_block:
        reader_take(header, reader_uleb128(header));
        break;
    default:
        header->failed = true;
    }
    return (struct field){0, ""};
}

/* DWARF 5: the content type and form of each field, a count, and the entries. */
static bool read_entries_v5(struct path_entries *entries, const struct dwarf_file *file,
                            struct reader *header, size_t offset_size)
{
    const size_t field_count = reader_u8(header);
    uint64_t content_types[MAX_FIELDS], forms[MAX_FIELDS];

    if (field_count > MAX_FIELDS)
        return false;
    for (size_t i = 0; i < field_count; i++) {
        content_types[i] = reader_uleb128(header);
        forms[i] = reader_uleb128(header);
    }

    uint64_t count = reader_uleb128(header);
    if (count > MAX_ENTRIES || count > reader_left(header))
        return false;
    for (; count > 0; count--) {
        struct path_entry entry = {.name = ""};

        for (size_t i = 0; i < field_count; i++) {
            const struct field field = read_field(file, header, forms[i], offset_size);

            if (content_types[i] == DW_LNCT_path)
                entry.name = field.string;
            else if (content_types[i] == DW_LNCT_directory_index)
                entry.directory = field.number;
        }
        if (!VECTOR_PUSH(entries, entry))
            return false;
    }
    return !header->failed;
}

/* Before DWARF 5: entry 0 is implied, and an empty name ends the list. */
static bool read_entries_v2(struct path_entries *entries, struct reader *header, const char *first,
                            bool are_files)
{
    struct path_entry entry = {.name = first};

    while (entries->count < MAX_ENTRIES && VECTOR_PUSH(entries, entry)) {
        if (!*(entry.name = reader_string(header)))
            return !header->failed;
        if (are_files) {
            entry.directory = reader_uleb128(header);
            reader_uleb128(header); /* time */
            reader_uleb128(header); /* size */
        }
    }
    return false;
}

/* Reads the two lists at the end of the header. False if they are damaged or memory ran out. */
static bool source_paths_read(struct source_paths *paths, const struct dwarf_file *file,
                              struct reader *header, unsigned version, size_t offset_size)
{
    if (version >= 5)
        return read_entries_v5(&paths->directories, file, header, offset_size) &&
               read_entries_v5(&paths->files, file, header, offset_size);
    return read_entries_v2(&paths->directories, header, paths->comp_dir, false) &&
           read_entries_v2(&paths->files, header, "", true);
}

static const char *slash_after(const char *directory)
{
    return *directory && directory[strlen(directory) - 1] != '/' ? "/" : "";
}

const char *source_paths_get(struct source_paths *paths, uint64_t index, struct arena *arena)
{
    struct path_entry *file = index < paths->files.count ? &paths->files.items[index] : NULL;

    if (!file || !*file->name)
        return NULL;
    if (*file->name == '/' || file->directory >= paths->directories.count)
        return file->name;
    if (!file->full_path) {
        /* Directory 0 is the build directory itself. */
        const char *directory = paths->directories.items[file->directory].name;
        const char *base = file->directory && *directory != '/' ? paths->comp_dir : "";

        file->full_path = arena_printf(arena, "%s%s%s%s%s", base, slash_after(base), directory,
                                       slash_after(directory), file->name);
    }
    return file->full_path;
}

/* A search for where one function's prologue ends. */
struct prologue_search {
    uint64_t entry, end;
    uint64_t body;
    size_t rows_seen;
    bool prologue_end; /* the register of that name, for the next row */
    bool is_done;
};

/* The line number state machine of DWARF 5, section 6.2, less the registers that we do not report. */
struct machine {
    const struct dwarf_file *file;
    struct line_table *table;
    struct prologue_search *search; /* in place of a table */
    struct reader program;
    uint8_t min_instruction_length, line_range, opcode_base;
    int64_t line_base;
    struct bytes operand_counts; /* of the standard opcodes, from 1 */
    struct line_row row;
    size_t first_row; /* of this sequence */
    bool is_unsorted; /* in this sequence, which therefore cannot be searched */
};

static const struct line_row initial_row = {.file = 1, .line = 1};

static bool read_header(struct machine *machine, struct reader *section)
{
    size_t offset_size;
    struct reader unit = dwarf_take_unit(section, &offset_size);
    const unsigned version = reader_u16(&unit);

    if (version >= 5)
        reader_take(&unit, 2); /* the sizes of an address and of a segment selector */

    struct reader header = reader_at(reader_take(&unit, reader_unsigned(&unit, offset_size)), 0);
    machine->program = unit;
    machine->min_instruction_length = reader_u8(&header);
    reader_take(&header, version >= 4 ? 2 : 1); /* operations per instruction, and default_is_stmt */
    machine->line_base = reader_signed(&header, 1);
    machine->line_range = reader_u8(&header);
    machine->opcode_base = reader_u8(&header);
    machine->operand_counts = reader_take(&header, machine->opcode_base - UINT64_C(1));
    return version >= 2 && version <= 5 && machine->line_range && !header.failed &&
           (machine->search ||
            source_paths_read(&machine->table->paths, machine->file, &header, version, offset_size));
}

/* The body starts at the row with prologue_end. gcc never sets that, and starts it at the second row. */
static void search_row(struct prologue_search *search, uint64_t elf_address)
{
    if (search->rows_seen || elf_address == search->entry) {
        const bool is_inside = search->entry <= elf_address && elf_address < search->end;

        if (is_inside && (++search->rows_seen == 2 || search->prologue_end))
            search->body = elf_address;
        search->is_done = !is_inside || search->prologue_end;
    }
    search->prologue_end = false;
}

/* Of the rows for one address the last wins, and a row that repeats the file and line is left out. */
static bool keep_row(struct machine *machine)
{
    struct line_rows *rows = &machine->table->rows;
    const struct line_row *row = &machine->row;

    if (rows->count > machine->first_row) {
        const struct line_row *last = &rows->items[rows->count - 1];

        machine->is_unsorted |= row->elf_address < last->elf_address;
        if (row->file == last->file && row->line == last->line)
            return true;
        if (row->elf_address == last->elf_address)
            rows->count--;
    }
    return VECTOR_PUSH(rows, *row);
}

static bool emit_row(struct machine *machine)
{
    if (!machine->search)
        return keep_row(machine);
    search_row(machine->search, machine->row.elf_address);
    return true;
}

static bool keep_sequence(struct machine *machine)
{
    struct line_table *table = machine->table;
    const struct code_span span = {
        .start =
            table->rows.count > machine->first_row ? table->rows.items[machine->first_row].elf_address : 0,
        .end = machine->row.elf_address,
        .owner = table->starts.count - 1,
    };

    if (machine->is_unsorted || !dwarf_file_has_code(machine->file, span.start, span.end))
        table->rows.count = machine->first_row;
    else if (!VECTOR_PUSH(&table->sequences, span) || !VECTOR_PUSH(&table->starts, table->rows.count))
        return false;
    machine->first_row = table->rows.count;
    machine->is_unsorted = false;
    return true;
}

static bool end_sequence(struct machine *machine)
{
    if (machine->search)
        machine->search->is_done = machine->search->rows_seen;
    else if (!keep_sequence(machine))
        return false;
    machine->row = initial_row;
    return true;
}

static bool run_extended(struct machine *machine)
{
    struct reader operation = reader_at(reader_take(&machine->program, reader_uleb128(&machine->program)), 0);
    const uint8_t opcode = reader_u8(&operation);
    const size_t size = reader_left(&operation);

    if (opcode == DW_LNE_set_address)
        machine->row.elf_address = size == 4 || size == 8 ? reader_unsigned(&operation, size) : 0;
    return opcode != DW_LNE_end_sequence || end_sequence(machine);
}

static void advance(struct machine *machine, uint64_t instructions)
{
    machine->row.elf_address += instructions * machine->min_instruction_length;
}

static void skip_operands(struct machine *machine, unsigned opcode)
{
    struct reader counts = reader_at(machine->operand_counts, opcode - 1);

    for (unsigned count = reader_u8(&counts); count > 0; count--)
        reader_uleb128(&machine->program);
}

/* Runs one operation. False if memory ran out. */
static bool step(struct machine *machine)
{
    struct reader *program = &machine->program;
    const unsigned opcode = reader_u8(program);

    if (opcode >= machine->opcode_base) {
        const unsigned adjusted = opcode - machine->opcode_base;

        advance(machine, adjusted / machine->line_range);
        machine->row.line += (uint32_t)(machine->line_base + adjusted % machine->line_range);
        return emit_row(machine);
    }
    switch (opcode) {
    case 0:
        return run_extended(machine);
    case DW_LNS_copy:
        return emit_row(machine);
    case DW_LNS_advance_pc:
        advance(machine, reader_uleb128(program));
        break;
    case DW_LNS_advance_line:
        machine->row.line += (uint32_t)reader_sleb128(program);
        break;
    case DW_LNS_set_file:
        machine->row.file = (uint32_t)reader_uleb128(program);
        break;
    case DW_LNS_const_add_pc:
        advance(machine, (255U - machine->opcode_base) / machine->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        machine->row.elf_address += reader_u16(program);
        break;
    case DW_LNS_set_prologue_end:
        if (machine->search)
            machine->search->prologue_end = true;
        break;
    default:
        skip_operands(machine, opcode);
    }
    return true;
}

uint64_t line_table_body_start(const struct dwarf_file *file, uint64_t die_offset, uint64_t entry,
                               uint64_t end)
{
    struct prologue_search search = {.entry = entry, .end = end, .body = entry};
    struct machine machine = {.file = file, .search = &search};
    struct dwarf_unit *unit = debug_info_unit_at(&file->own.entries, die_offset);
    struct die root;
    uint64_t offset;

    if (!unit || !die_of_unit(unit, &root) || !die_number(&root, DW_AT_stmt_list, &offset))
        return entry;

    struct reader section = reader_at(object_debug_bytes(file->object, "line"), offset);
    for (bool is_valid = read_header(&machine, &section);
         is_valid && !search.is_done && reader_left(&machine.program);)
        is_valid = step(&machine);
    return search.body;
}

struct line_table *line_table_new(const struct dwarf_file *file, struct reader *section, const char *comp_dir)
{
    AUTO(line_table) struct line_table *table = calloc(1, sizeof(*table));
    struct machine machine = {.file = file, .table = table, .row = initial_row};

    if (!table || !VECTOR_PUSH(&table->starts, 0))
        return NULL;
    table->paths.comp_dir = comp_dir;
    if (!read_header(&machine, section)) {
        table->paths.files.count = 0;
        return TAKE(table);
    }
    while (reader_left(&machine.program))
        if (!step(&machine))
            return NULL;
    spans_sort(&table->sequences);
    return TAKE(table);
}

void line_table_free(struct line_table *table)
{
    if (!table)
        return;
    free(table->paths.directories.items);
    free(table->paths.files.items);
    free(table->rows.items);
    free(table->starts.items);
    free(table->sequences.items);
    free(table);
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t elf_address)
{
    const struct code_span *span = spans_find(&table->sequences, elf_address, SPAN_FIRST);
    if (!span)
        return NULL;

    const size_t *start = &table->starts.items[span->owner];
    const struct line_rows sequence = {.items = table->rows.items + start[0], .count = start[1] - start[0]};
    return &sequence.items[VECTOR_UPPER_BOUND(&sequence, elf_address, elf_address) - 1];
}
