#include "runtimes/go/pclntab.h"

struct go_table {
    const struct object *object;
    struct go_image image;
    struct bytes parts[GO_PART_COUNT];
    size_t function_count;
    uint8_t quantum; /* the unit of PC deltas */
};

/* Returns a column of the index of functions. One more row gives the end of the last function. */
static uint64_t index_field(const struct go_table *table, size_t row, size_t column)
{
    const size_t size = table->image.offsets->entry_size;

    return go_field(table->parts[GO_FUNCTIONS], (2 * row + column) * size, size);
}

static uint64_t entry_point(const struct go_table *table, size_t index)
{
    return table->image.text + index_field(table, index, 0);
}

struct go_table *go_table_new(const struct object *object)
{
    AUTO(go_table) struct go_table *table = object ? calloc(1, sizeof(*table)) : NULL;
    if (!table || !go_image_init(&table->image, object))
        return NULL;

    const struct go_offsets *offsets = table->image.offsets;
    const struct bytes whole = table->image.table;
    for (size_t part = 0; part < GO_PART_COUNT; part++) {
        const uint64_t start = go_part_offset(offsets, whole, part);
        const uint64_t end = part == GO_FUNCTIONS ? whole.size : go_part_offset(offsets, whole, part + 1);
        struct reader reader = reader_at(whole, start);

        table->parts[part] = reader_take(&reader, end - start);
    }
    table->object = object;
    table->quantum = (uint8_t)go_field(whole, GO_HEADER_QUANTUM, 1);
    table->function_count = go_field(whole, GO_HEADER_FUNCTION_COUNT, GO_WORD);
    if (table->function_count >= table->parts[GO_FUNCTIONS].size / offsets->entry_size / 2)
        return NULL;
    return TAKE(table);
}

void go_table_free(struct go_table *table)
{
    if (table)
        go_image_deinit(&table->image);
    free(table);
}

static uint32_t record_field(const struct go_table *table, const struct go_function *function, size_t field)
{
    return (uint32_t)go_field(function->record, table->image.offsets->entry_size + field, sizeof(uint32_t));
}

/* Iterates over a pc-value table: a list of (value delta, PC delta) along a function's code. */
struct pcvalue {
    struct reader reader;
    uint32_t value;
    uint64_t covered; /* `value` holds up to this far into the function */
};

static struct pcvalue pcvalue_table_at(const struct go_table *table, uint32_t offset)
{
    struct pcvalue pcvalue = {.reader = reader_at(table->parts[GO_PCTAB], offset), .value = UINT32_MAX};

    pcvalue.reader.failed |= !offset;
    return pcvalue;
}

static bool pcvalue_next(const struct go_table *table, struct pcvalue *pcvalue)
{
    const uint32_t change = (uint32_t)reader_uleb128(&pcvalue->reader);
    if (!change && pcvalue->covered)
        return false;

    /* Every step covers some code, so a function's length bounds the steps. */
    const uint32_t length = (uint32_t)reader_uleb128(&pcvalue->reader);
    pcvalue->value += (change >> 1) ^ -(change & 1);
    pcvalue->covered += (uint64_t)length * table->quantum;
    return length;
}

/* Returns the value at an address, which is negative if there is none. */
static int32_t pcvalue_lookup(const struct go_table *table, const struct go_function *function,
                              uint32_t offset, uint64_t elf_address)
{
    for (struct pcvalue pcvalue = pcvalue_table_at(table, offset); pcvalue_next(table, &pcvalue);)
        if (elf_address - function->start < pcvalue.covered)
            return (int32_t)pcvalue.value;
    return -1;
}

/* An offset that is not at the start of a string is damage, and would give a wrong name. */
static const char *string_at(struct bytes strings, uint64_t offset)
{
    const char *string = bytes_string_at(strings, offset);

    return *string && (!offset || !go_field(strings, offset - 1, 1)) ? string : NULL;
}

size_t go_table_function_count(const struct go_table *table)
{
    return table->function_count;
}

bool go_table_function(const struct go_table *table, size_t index, struct go_function *function)
{
    const struct go_offsets *offsets = table->image.offsets;
    struct reader reader = reader_at(table->parts[GO_FUNCTIONS], index_field(table, index, 1));
    const uint64_t start = entry_point(table, index), next = entry_point(table, index + 1);

    *function = (struct go_function){.start = start, .record = reader_take(&reader, reader_left(&reader))};
    if (index >= table->function_count || next <= start || function->record.size < offsets->function_size ||
        go_field(function->record, 0, offsets->entry_size) != index_field(table, index, 0))
        return false;

    /* C functions that Go's own linker took in are listed too, but without a pcsp table. */
    struct pcvalue sizes = pcvalue_table_at(table, record_field(table, function, GO_FUNCTION_PCSP));
    while (sizes.covered <= next - start && pcvalue_next(table, &sizes))
        continue;
    function->end = start + sizes.covered;
    function->name = string_at(table->parts[GO_NAMES], record_field(table, function, GO_FUNCTION_NAME));
    function->writes_sp = go_field(function->record, offsets->function_size - GO_FUNCTION_FLAGS_FROM_END, 1) &
                          GO_FLAG_WRITES_SP;
    return function->name && sizes.covered && sizes.covered <= next - start;
}

bool go_table_find(const struct go_table *table, uint64_t elf_address, struct go_function *function)
{
    size_t low = 0, high = table->function_count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (entry_point(table, middle) <= elf_address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && go_table_function(table, low - 1, function) && elf_address < function->end;
}

bool go_table_frame_size(const struct go_table *table, const struct go_function *function,
                         uint64_t elf_address, uint32_t *size)
{
    const int32_t value =
        pcvalue_lookup(table, function, record_field(table, function, GO_FUNCTION_PCSP), elf_address);

    *size = (uint32_t)value;
    return value >= 0;
}

static const char *file_at(const struct go_table *table, const struct go_function *function,
                           uint64_t elf_address)
{
    const int32_t number =
        pcvalue_lookup(table, function, record_field(table, function, GO_FUNCTION_PCFILE), elf_address);
    const uint64_t row = (uint64_t)record_field(table, function, GO_FUNCTION_UNIT) + (uint32_t)number;
    struct reader reader = reader_at(table->parts[GO_UNITS], row * sizeof(uint32_t));
    const uint32_t offset = reader_u32(&reader);

    return number < 0 || reader.failed ? NULL : string_at(table->parts[GO_FILES], offset);
}

/* Returns the address of the function's array of inlined calls, or 0. */
static uint64_t inlined_calls(const struct go_table *table, const struct go_function *function)
{
    const struct go_offsets *offsets = table->image.offsets;
    const uint64_t pcdata_count = record_field(table, function, GO_FUNCTION_NPCDATA);
    struct reader reader =
        reader_at(function->record, offsets->function_size + pcdata_count * sizeof(uint32_t));

    if (go_field(function->record, offsets->function_size - GO_FUNCTION_DATA_COUNT_FROM_END, 1) <=
        GO_FUNCDATA_INLINE_TREE)
        return 0;
    reader_align(&reader, offsets->entry_size);
    reader_take(&reader, (uint64_t)GO_FUNCDATA_INLINE_TREE * offsets->entry_size);

    const uint64_t value = reader_unsigned(&reader, offsets->entry_size);
    if (offsets->entry_size == GO_WORD)
        return value;
    return reader.failed || value == UINT32_MAX || !table->image.data ? 0 : table->image.data + value;
}

/* Returns the offset of the pc-value table that says which of those calls an address is in, or 0. */
static uint32_t inline_pcdata(const struct go_table *table, const struct go_function *function)
{
    const size_t position = table->image.offsets->function_size + GO_PCDATA_INLINE_INDEX * sizeof(uint32_t);

    if (record_field(table, function, GO_FUNCTION_NPCDATA) <= GO_PCDATA_INLINE_INDEX)
        return 0;
    return (uint32_t)go_field(function->record, position, sizeof(uint32_t));
}

bool go_table_read_calls(const struct go_table *table, uint64_t elf_address, void *buffer, size_t size)
{
    struct reader extracted = reader_at(table->image.calls, elf_address - table->image.calls_address);

    if (!table->image.calls.data)
        return object_read(table->object, elf_address, buffer, size) == size;
    reader_copy(&extracted, buffer, size);
    return !extracted.failed;
}

uint64_t go_table_calls(const struct go_table *table, const struct go_function *function,
                        uint64_t *elf_address)
{
    int32_t last = -1;

    *elf_address = inlined_calls(table, function);
    for (struct pcvalue pcvalue = pcvalue_table_at(table, inline_pcdata(table, function));
         pcvalue.covered < function->end - function->start && pcvalue_next(table, &pcvalue);)
        last = MAX(last, (int32_t)pcvalue.value);
    return *elf_address ? (uint64_t)((int64_t)last + 1) * table->image.offsets->call_size : 0;
}

size_t go_table_inlined_count(const struct go_table *table, const struct go_function *function)
{
    uint64_t elf_address;

    return MIN(go_table_calls(table, function, &elf_address) / table->image.offsets->call_size, UINT16_MAX);
}

const char *go_table_inlined_name(const struct go_table *table, const struct go_function *function,
                                  size_t index)
{
    const struct go_offsets *offsets = table->image.offsets;
    uint8_t buffer[GO_INLINED_CALL_MAX_SIZE];
    const struct bytes call = {buffer, offsets->call_size};

    if (!go_table_read_calls(table, inlined_calls(table, function) + index * call.size, buffer, call.size))
        return NULL;
    return string_at(table->parts[GO_NAMES], go_field(call, offsets->call_name, sizeof(uint32_t)));
}

const struct go_image *go_table_image(const struct go_table *table)
{
    return &table->image;
}

bool go_table_place(const struct go_table *table, const struct go_function *function, uint64_t elf_address,
                    struct go_place *place)
{
    const struct go_offsets *offsets = table->image.offsets;
    const int32_t index = pcvalue_lookup(table, function, inline_pcdata(table, function), elf_address);
    const int32_t line =
        pcvalue_lookup(table, function, record_field(table, function, GO_FUNCTION_PCLN), elf_address);

    *place = (struct go_place){
        .function = function->name,
        .file = file_at(table, function, elf_address),
        .line = (uint32_t)MAX(line, 0),
        .is_inlined = index >= 0,
    };
    if (!place->is_inlined)
        return true;

    /* The calls lie among the program's constants, with no length recorded, so each is read by itself. */
    uint8_t buffer[GO_INLINED_CALL_MAX_SIZE];
    const struct bytes call = {buffer, offsets->call_size};
    const uint64_t calls = inlined_calls(table, function);
    if (!calls || !go_table_read_calls(table, calls + (uint64_t)index * call.size, buffer, call.size))
        return false;
    place->function = string_at(table->parts[GO_NAMES], go_field(call, offsets->call_name, sizeof(uint32_t)));
    place->call_site = function->start + go_field(call, offsets->call_site, sizeof(uint32_t));
    return place->function && place->call_site < function->end;
}

/* Go 1.16 and 1.17 share a table format, but only the later has this helper of reflect's, which is always
 * linked. */
static bool can_spill_arguments(const struct go_table *table)
{
    static const char name[] = "\0runtime.spillArgs";
    const struct bytes names = table->parts[GO_NAMES];

    return names.size && memmem(names.data, names.size, name, sizeof(name));
}

bool go_table_has_register_arguments(const struct go_table *table)
{
    return table->image.offsets->entry_size != GO_WORD ||
           (table->object->header.e_machine == EM_X86_64 && can_spill_arguments(table));
}
