#include "runtimes/hotspot/vm_structs.h"

#include <errno.h>
#include <stdio.h>

#include "elf/elf_symbols.h"
#include "process/process_memory.h"

enum {
    SMALLEST_VM = 4 << 20,
    MAX_ENTRIES = 4096,
    MAX_ENTRY_SIZE = 128,
    MAX_NAME_SIZE = 80,
    FIRST_WITHOUT_ZERO_BYTES = 20, /* in compressed streams */
    FIRST_WITH_ONE_ZGC = 24,       /* the generational one */
};

struct bytes vm_copy(struct vm_structs *vm, uint64_t address, void *buffer, size_t size)
{
    if (!vm->pid || !vm->reads_left)
        return (struct bytes){buffer, 0};
    vm->reads_left--;
    return (struct bytes){buffer, process_memory_read(vm->pid, address, buffer, size)};
}

uint64_t vm_word(struct vm_structs *vm, uint64_t address)
{
    uint64_t word;

    return vm_copy(vm, address, &word, sizeof(word)).size == sizeof(word) ? word : 0;
}

const char *vm_string(struct vm_structs *vm, uint64_t address, char *buffer, size_t size)
{
    buffer[vm_copy(vm, address, buffer, size - 1).size] = '\0';
    return buffer;
}

static uint64_t read_member(const struct vm_member *member, struct reader reader)
{
    return member->is_signed ? (uint64_t)reader_signed(&reader, member->size)
                             : reader_unsigned(&reader, member->size);
}

uint64_t vm_field_in(const struct vm_structs *vm, struct bytes copy, enum vm_field field)
{
    return read_member(&vm->fields[field], reader_at(copy, vm_offset(vm, field)));
}

uint64_t vm_field(struct vm_structs *vm, uint64_t base, enum vm_field field)
{
    const struct vm_member *member = &vm->fields[field];

    return read_member(member,
                       reader_at(vm_copy(vm, base + member->offset, &(uint64_t){0}, member->size), 0));
}

bool vm_symbol(struct vm_structs *vm, uint64_t symbol, struct text *text)
{
    char body[UINT16_MAX + 1];
    const size_t length = (uint16_t)vm_field(vm, symbol, SYMBOL_LENGTH);

    if (!length || strlen(vm_string(vm, symbol + vm_offset(vm, SYMBOL_BODY), body, length + 1)) != length)
        return false;
    text_append(text, body);
    return true;
}

bool vm_pool_symbol(struct vm_structs *vm, uint64_t pool, uint64_t index, struct text *text)
{
    return index && index < vm_field(vm, pool, POOL_LENGTH) &&
           vm_symbol(vm, vm_word(vm, pool + vm_offset(vm, SIZEOF_POOL) + index * sizeof(uint64_t)), text);
}

uint32_t vm_compressed_number(const struct vm_structs *vm, struct reader *stream)
{
    uint32_t sum = 0, byte = UINT8_MAX;

    for (uint32_t shift = 0; shift <= 24 && byte >= 192; shift += 6) {
        byte = reader_u8(stream);
        sum += (byte - (vm->major_version >= FIRST_WITHOUT_ZERO_BYTES)) << shift;
    }
    return sum;
}

bool is_hotspot(const struct object *object)
{
    return object->status.st_size >= SMALLEST_VM &&
           elf_symbol_named(object, "gHotSpotVMStructs", false, &(struct elf_symbol){0});
}

/* Releases change the widths of members, so each goes by its type. Any that is not here is a word. */
static struct vm_member member_of_type(const char *type, uint64_t offset)
{
    static const struct {
        const char *name;
        uint8_t size;
        bool is_signed;
    } types[] = {
        {"bool", 1, false}, {"u2", 2, false},       {"unsigned short", 2, false},      {"int16_t", 2, true},
        {"u4", 4, false},   {"uint32_t", 4, false}, {"unsigned int", 4, false},        {"int", 4, true},
        {"jint", 4, true},  {"pid_t", 4, true},     {"OSThread::thread_id_t", 4, true}};

    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (!strcmp(type, types[i].name))
            return (struct vm_member){offset, types[i].size, types[i].is_signed};
    return (struct vm_member){.offset = offset, .size = sizeof(uint64_t)};
}

/* Returns VM_FIELD_COUNT for one that we do not read. */
static enum vm_field field_named(const char *name)
{
#define AS_STRING(name, places) " " places " ",
    static const char *const places[] = {VM_FIELDS(AS_STRING)};
    char word[2 * MAX_NAME_SIZE + sizeof(" :: ")];
    enum vm_field field = 0;

    snprintf(word, sizeof(word), " %s ", name);
    while (field < VM_FIELD_COUNT && !strstr(places[field], word))
        field++;
    return field;
}

/* Where an entry has each column. Those that a table lacks are 0. */
struct table {
    uint64_t start, stride, type, field, field_type, is_static, offset, address;
};

static uint64_t column(struct bytes entry, uint64_t offset, size_t size)
{
    struct reader reader = reader_at(entry, offset);

    return reader_unsigned(&reader, size);
}

/* A table's entries, and most of their names, follow one another. So one read serves many. */
struct window {
    uint64_t address;
    struct bytes bytes;
    uint8_t buffer[2048];
};

static struct bytes read_through(struct vm_structs *vm, struct window *window, uint64_t address, size_t size)
{
    if (address - window->address > window->bytes.size ||
        address - window->address + size > window->bytes.size)
        window->bytes = vm_copy(vm, window->address = address, window->buffer, sizeof(window->buffer));

    struct reader reader = reader_at(window->bytes, address - window->address);
    return reader_take(&reader, MIN(size, reader_left(&reader)));
}

static void read_table(struct vm_structs *vm, const struct table *table)
{
    struct window entries = {0}, types = {0}, fields = {0};

    for (uint64_t i = 0; i < MAX_ENTRIES; i++) {
        char text[MAX_NAME_SIZE], name[2 * MAX_NAME_SIZE + sizeof("::")];
        const struct bytes entry =
            read_through(vm, &entries, table->start + i * table->stride, MAX_ENTRY_SIZE);
        const struct bytes type = read_through(vm, &types, column(entry, table->type, 8), MAX_NAME_SIZE);
        const char *member =
            table->field
                ? bytes_string_at(read_through(vm, &fields, column(entry, table->field, 8), MAX_NAME_SIZE), 0)
                : "";

        if (!type.size)
            return;
        snprintf(name, sizeof(name), "%s%s%s", bytes_string_at(type, 0), table->field ? "::" : "", member);

        const enum vm_field field = field_named(name);
        const bool is_static = table->field && column(entry, table->is_static, 4);
        if (field < VM_FIELD_COUNT)
            vm->fields[field] = member_of_type(
                table->field ? vm_string(vm, column(entry, table->field_type, 8), text, sizeof(text)) : "",
                column(entry, is_static ? table->address : table->offset, 8));
    }
}

static uint64_t exported(struct vm_structs *vm, const struct object *library, uint64_t bias, const char *name)
{
    struct elf_symbol symbol;

    return elf_symbol_named(library, name, false, &symbol) ? vm_word(vm, symbol.value + bias) : 0;
}

static void read_flags(struct vm_structs *vm)
{
    const struct {
        const char *name;
        bool *value;
    } wanted[] = {
        {"PreserveFramePointer", &vm->flags.preserves_frame_pointer},
        {"DebugNonSafepoints", &vm->flags.describes_all_code},
        {"UseCompressedOops", &vm->flags.has_compressed_oops},
        {"UseCompressedClassPointers", &vm->flags.has_compressed_klasses},
        {"UseCompactObjectHeaders", &vm->flags.has_compact_headers},
        {"UseShenandoahGC", &vm->flags.has_shenandoah},
        {"UsePerfData", &vm->flags.has_counters},
        {"UseZGC", &vm->flags.has_zgc},
        {"ZGenerational", &vm->flags.has_generational_zgc},
    };
    const uint64_t flags = vm_field(vm, 0, FLAGS), count = vm_field(vm, 0, FLAG_COUNT);

    for (uint64_t i = 0; i < MIN(count, MAX_ENTRIES); i++) {
        const uint64_t flag = flags + i * vm_offset(vm, SIZEOF_FLAG);
        char name[MAX_NAME_SIZE];

        vm_string(vm, vm_field(vm, flag, FLAG_NAME), name, sizeof(name));
        for (size_t j = 0; j < ARRAY_SIZE(wanted); j++)
            if (!strcmp(name, wanted[j].name))
                *wanted[j].value = (uint8_t)vm_word(vm, vm_field(vm, flag, FLAG_VALUE));
    }
    vm->flags.has_generational_zgc =
        vm->flags.has_zgc && (vm->flags.has_generational_zgc || vm->major_version >= FIRST_WITH_ONE_ZGC);
}

static bool is_known_version(const struct vm_structs *vm)
{
    const uint64_t major = vm->major_version;

    for (enum vm_field field = 0; field < FIRST_OPTIONAL_FIELD; field++)
        if (!vm_has(vm, field))
            return false;
    return (major == 11 || major == 17 || major == 21 || major == 25) &&
           vm_offset(vm, SIZEOF_PC_DESC) >= 2 * sizeof(uint32_t);
}

enum vm_status vm_structs_read(struct vm_structs *vm, uint32_t pid, const struct object *library,
                               uint64_t bias)
{
#define EXPORTED(name) exported(vm, library, bias, "gHotSpotVM" name)
    *vm = (struct vm_structs){.pid = pid, .reads_left = VM_READ_BUDGET};
    errno = 0;
    if (!EXPORTED("Structs"))
        return errno == EPERM ? VM_REFUSED : VM_ABSENT;
    read_table(vm,
               &(struct table){EXPORTED("Structs"), EXPORTED("StructEntryArrayStride"),
                               EXPORTED("StructEntryTypeNameOffset"), EXPORTED("StructEntryFieldNameOffset"),
                               EXPORTED("StructEntryTypeStringOffset"), EXPORTED("StructEntryIsStaticOffset"),
                               EXPORTED("StructEntryOffsetOffset"), EXPORTED("StructEntryAddressOffset")});
    read_table(vm, &(struct table){EXPORTED("Types"), EXPORTED("TypeEntryArrayStride"),
                                   EXPORTED("TypeEntryTypeNameOffset"),
                                   .offset = EXPORTED("TypeEntrySizeOffset")});
    /* By the time that it can call Java, its tables are filled in and its flags are settled. */
    if (!vm_field(vm, 0, CALL_STUB_RETURN))
        return VM_ABSENT;
    /* Before Java 9 there was one code heap, and the VM had version numbers of its own. */
    vm->major_version = vm_has(vm, CODE_HEAPS) ? vm_field(vm, 0, VERSION_MAJOR) : 0;
    read_flags(vm);
    if (!vm_field(vm, 0, CALL_STUB_RETURN))
        return VM_ABSENT;
    if (!is_known_version(vm))
        return VM_UNKNOWN_VERSION;
    /* Without counters we go by the heap's count of collections, which Shenandoah does not keep. */
    return vm->flags.has_shenandoah && !vm->flags.has_counters ? VM_HIDES_UNLOADINGS : VM_READABLE;
}
