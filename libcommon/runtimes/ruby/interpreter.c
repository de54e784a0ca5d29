#include "runtimes/ruby/interpreter.h"

#include <stdio.h>

#include "elf/elf_symbols.h"

enum {
    SMALLEST_INTERPRETER = 1 << 20,
    SMALLEST_CORE = 12 << 10, /* of vm_exec_core(), in bytes; it is twice that and more */
    LONGEST_SEARCH = 512,     /* in the code of a function */
};

/* From the headers that 3.1 and 3.2 install for MJIT, the layouts that 3.3 and 3.4 carry for RJIT, and the
 * code of each release's accessors. */
/* clang-format off */
static const struct ruby_offsets known_offsets[] = {
    /* version  frame  body:          class:          last      ec       singleton  attached  thread  ractor
     *          size   lines  method  name  attached  operator  machine  flag       id        name    running */
    {31,        64,    120,   176,    0,    0,        169,      144,     1 << 12,   0xc11,    352,    520},
    {32,        64,    112,   168,    0,    0,        169,      152,     1 << 12,   0xc21,    304,    520},
    {33,        56,    112,   168,    152,  128,      169,      152,     1 << 12,   0,        432,    384},
    {34,        56,    112,   168,    152,  128,      170,      144,     1 << 13,   0,        448,    384},
    {40,        56,    112,   176,    152,  136,      171,      176,     1 << 13,   0,        456,    320},
};
/* clang-format on */

/* Some of a function's machine code. */
struct code {
    struct bytes bytes;
    uint64_t elf_address;
};

static struct code code_at(const struct object *object, uint64_t elf_address, uint64_t size)
{
    return (struct code){object_loaded_range(object, elf_address, size), elf_address};
}

static struct code exported(const struct object *object, const char *name)
{
    struct elf_symbol symbol;

    return elf_symbol_named(object, name, false, &symbol) ? code_at(object, symbol.value, symbol.size)
                                                          : (struct code){0};
}

/* Moves on past the next `opcode`, and takes the 32-bit operand after it. The bytes are not decoded, so
 * whatever is found has to be confirmed. */
static bool next_operand(struct code *code, const char *opcode, int64_t *operand)
{
    const size_t length = strlen(opcode);
    const uint8_t *found =
        code->bytes.size ? memmem(code->bytes.data, code->bytes.size, opcode, length) : NULL;

    if (!found)
        return false;

    const size_t skipped = (size_t)(found - code->bytes.data) + length;
    *code = (struct code){bytes_after(code->bytes, skipped), code->elf_address + skipped};

    struct reader reader = reader_at(code->bytes, 0);
    *operand = reader_signed(&reader, sizeof(int32_t));
    return !reader.failed;
}

/* The same for an operand that is relative to the instruction's end. Returns its ELF address, or 0. */
static uint64_t next_target(struct code *code, const char *opcode)
{
    int64_t operand;

    return next_operand(code, opcode, &operand) ? code->elf_address + sizeof(int32_t) + (uint64_t)operand : 0;
}

#define CALL "\xe8"
#define JUMP "\xe9"
#define LEA_TO_RDI "\x48\x8d\x3d"
#define LOAD_TO_RDI "\x48\x8b\x3d"
#define LOAD_TO_RSI "\x48\x8b\x35"
#define LOAD_FROM_FS "\x64\x48\x8b\x04\x25"
#define LOAD_VIA_RAX "\x48\x8b\x80"
#define LOAD_BYTE_VIA_RAX "\x0f\xb6\x40"

/* Whether the code has `mov offset(%any), %any`. */
static bool loads_member(struct code code, uint8_t offset)
{
    const uint8_t *bytes = code.bytes.data;
    const uint8_t mode = offset <= INT8_MAX ? 1 : 2; /* a displacement of one byte, or of four */

    for (size_t i = 0; i + 2 < code.bytes.size; i++)
        if (bytes[i] == 0x8b && bytes[i + 1] >> 6 == mode && bytes[i + 2] == offset)
            return true;
    return false;
}

/* Accessors show whether the structures that every frame is read through are as we think. */
static bool has_known_layout(const struct object *object)
{
    const struct code path = exported(object, "rb_iseq_realpath");

    return loads_member(exported(object, "rb_thread_current"), RUBY_EC_THREAD) &&
           loads_member(path, RUBY_ISEQ_BODY) && loads_member(path, RUBY_BODY_PATH);
}

/* From 3.3 ruby_current_ec is not exported, but rb_thread_current() begins by reading it. */
static struct tls_route find_context(const struct object *object)
{
    struct code code = exported(object, "rb_thread_current");
    int64_t offset;

    if (next_operand(&code, LOAD_FROM_FS, &offset) && offset < 0)
        return (struct tls_route){.model = TLS_FIXED, .offset = offset};

    const uint64_t slot = next_target(&code, "\x66" LEA_TO_RDI);
    return (struct tls_route){.model = slot ? TLS_INDEX_IN_SLOT : TLS_ABSENT, .slot = slot};
}

/* Whether some instruction has an operand at that ELF address. */
static bool refers_to(struct code code, uint64_t elf_address)
{
    for (size_t i = 0; i < code.bytes.size; i++) {
        struct reader reader = reader_at(code.bytes, i);

        if (code.elf_address + i + sizeof(int32_t) + (uint64_t)reader_signed(&reader, sizeof(int32_t)) ==
            elf_address)
            return true;
    }
    return false;
}

/* rb_id2str() jumps to a function that checks the table's first member, and then loads its array. */
static uint64_t find_symbols(const struct object *object)
{
    struct code outer = exported(object, "rb_id2str");

    for (uint64_t start = outer.elf_address; start; start = next_target(&outer, JUMP)) {
        const struct code function = code_at(object, start, LONGEST_SEARCH);
        struct code rest = function;

        for (uint64_t array; (array = next_target(&rest, LOAD_TO_RDI));)
            if (refers_to(function, array - RUBY_SYMBOLS_BY_ID))
                return array - RUBY_SYMBOLS_BY_ID;
    }
    return 0;
}

/* rb_during_gc() is two loads and a shift, unless the collector is a module. */
static void find_collector(const struct object *object, struct ruby_info *info)
{
    struct code code = exported(object, "rb_during_gc");
    int64_t heap, rest;

    if (next_operand(&code, LOAD_VIA_RAX, &heap) && next_operand(&code, LOAD_BYTE_VIA_RAX, &rest) &&
        bytes_start_with(bytes_after(code.bytes, 1), "\xc0\xe8\x05" /* shr $5, %al */)) {
        info->vm_heap = (uint16_t)heap;
        info->heap_flags = (uint8_t)rest;
    }
}

/* Returns the next function that the code goes to in that way, or NULL. */
static const struct function_range *next_callee(struct code *code, const char *opcode,
                                                const struct function_ranges *ranges)
{
    for (uint64_t target; (target = next_target(code, opcode));) {
        const struct function_range *range = function_ranges_find(ranges, target);

        if (range && range->start == target)
            return range;
    }
    return NULL;
}

/* rb_vm_exec() is known by its call of a huge function. */
static bool is_loop(const struct object *object, const struct function_range *entry,
                    const struct function_ranges *ranges, struct ruby_loop *loop)
{
    struct code code = code_at(object, entry->start, entry->end - entry->start);

    for (const struct function_range *core; (core = next_callee(&code, CALL, ranges));)
        if (core->end - core->start >= SMALLEST_CORE) {
            loop->entry = (struct evaluator){.is_known = true, .parts = {*entry}};
            evaluator_find(&loop->core, object, *core);
            return true;
        }
    return false;
}

/* From 3.3 it is not exported, but rb_iseq_eval() goes to it. */
static bool find_loop(const struct object *object, struct ruby_loop *loop)
{
    AUTO_VECTOR struct function_ranges ranges = {0};
    AUTO(error) struct error *error = function_ranges_read(object, &ranges);
    const struct function_range *entry =
        function_ranges_find(&ranges, exported(object, "rb_vm_exec").elf_address);

    if (error || entry)
        return !error && is_loop(object, entry, &ranges, loop);
    for (const char *const *opcode = PATTERNS(JUMP, CALL); *opcode; opcode++)
        for (struct code eval = exported(object, "rb_iseq_eval");
             (entry = next_callee(&eval, *opcode, &ranges));)
            if (is_loop(object, entry, &ranges, loop))
                return true;
    return false;
}

/* A description starts "ruby 3.4.8 (" or "ruby 3.1.2p20 (". Snapshots and previews have layouts of their own.
 */
static const struct ruby_offsets *offsets_of(const struct object *object)
{
    const struct bytes description = exported(object, "ruby_description").bytes;

    for (size_t i = 0; description.data && i < ARRAY_SIZE(known_offsets); i++) {
        char start[16];
        const size_t length = (size_t)snprintf(start, sizeof(start), "ruby %d.%d.",
                                               known_offsets[i].version / 10, known_offsets[i].version % 10);
        const char *rest = bytes_start_with(description, start) ? bytes_string_at(description, length) : NULL;

        if (rest && rest[strspn(rest, "0123456789p")] == ' ')
            return &known_offsets[i];
    }
    return NULL;
}

bool is_ruby(const struct object *object)
{
    return object->status.st_size >= SMALLEST_INTERPRETER &&
           elf_symbol_named(object, "ruby_api_version", false, &(struct elf_symbol){0});
}

static bool refuse(const struct module *module, const char *what, struct text *warnings)
{
    text_append_escaped(warnings, module->name);
    text_printf(warnings,
                " is %s, so its stacks are native only; releases 3.1 to 3.4 and 4.0 can be read, on x86-64\n",
                what);
    return false;
}

bool ruby_detect(const struct module *module, struct ruby_info *info, struct ruby_loop *loop,
                 struct text *warnings)
{
    const struct object *object = module->object;

    if (!(strstr(module->name, "ruby") || object_is_program(object)) || !is_ruby(object))
        return false;

    const struct ruby_offsets *offsets = offsets_of(object);
    if (!offsets)
        return refuse(module, "an unknown version of Ruby", warnings);

    const struct tls_route context = find_context(object);
    if (object->header.e_machine != EM_X86_64 || !context.model || !has_known_layout(object) ||
        !find_loop(object, loop))
        return refuse(module, "an unknown build of Ruby", warnings);

    struct code name = exported(object, "rb_mod_name");
    info->context = context;
    info->offsets = *offsets;
    info->symbols = find_symbols(object);
    info->class_name_id = offsets->class_name ? 0 : next_target(&name, LOAD_TO_RSI);
    /* Options of the build can move it. */
    if (!loads_member(exported(object, "ruby_stack_length"), offsets->ec_machine))
        info->offsets.ec_machine = 0;
    find_collector(object, info);
    return true;
}
