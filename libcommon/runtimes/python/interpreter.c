#include "runtimes/python/interpreter.h"

#include "runtimes/python/python_image.h"

enum {
    OLDEST_MINOR = 8,
    FIRST_SELF_DESCRIBING = 13,
    NEWEST_MINOR = 14,
    SMALLEST_INTERPRETER = 1 << 20,
};

/* `interpreters` is an offset into _PyRuntime here. */
/* clang-format off */
static const struct python_offsets layouts[] = {
    /* interp-     minor  interpreter:  thread:           frame:                      code:                               string:
     * reters             next  thread  next  id   frame  caller code position owner  file name line lines bytecode      ascii other */
    {32, 0,        8,     0,    8,      8,    176, 24,    24,    32,  104,     0,     104, 112, 40,  120,  0,            48,   72},
    {32, 0,        9,     0,    8,      8,    176, 24,    24,    32,  104,     0,     104, 112, 40,  120,  0,            48,   72},
    {32, 0,        10,    0,    8,      8,    176, 24,    24,    32,  96,      0,     104, 112, 40,  120,  0,            48,   72},
    {40, 0,        11,    0,    16,     8,    152, 56,    48,    32,  56,      68,    112, 128, 72,  136,  184,          48,   72},
    {40, 0,        12,    0,    72,     8,    136, 56,    8,     0,   56,      70,    112, 128, 68,  136,  192,          40,   56},
};
/* clang-format on */

/* Where the groups of _Py_DebugOffsets start.
 * Each is a list of 64-bit offsets, of which the first is a size. */
static const struct debug_groups {
    uint16_t runtime, interpreter, thread, frame, code, string;
} debug_groups[] = {
    {24, 48, 152, 224, 272, 536}, /* 3.13 */
    {24, 48, 176, 248, 312, 616}, /* 3.14 */
};

static uint64_t offset_in(struct bytes table, uint16_t group, size_t index)
{
    struct reader reader = reader_at(table, group + index * sizeof(uint64_t));

    return reader_u64(&reader);
}

static struct python_offsets described_layout(struct bytes table, uint16_t minor)
{
    const struct debug_groups *at = &debug_groups[minor - FIRST_SELF_DESCRIBING];
    const uint8_t ascii_text = (uint8_t)offset_in(table, at->string, 3);

    return (struct python_offsets){
        .interpreters = offset_in(table, at->runtime, 2),
        .minor = minor,
        .next_interpreter = (uint16_t)offset_in(table, at->interpreter, 2),
        .first_thread = (uint16_t)offset_in(table, at->interpreter, 3),
        .next_thread = (uint16_t)offset_in(table, at->thread, 2),
        .top_frame = (uint16_t)offset_in(table, at->thread, 4),
        .thread_id = (uint16_t)offset_in(table, at->thread, 5),
        .frame_caller = (uint8_t)offset_in(table, at->frame, 1),
        .frame_code = (uint8_t)offset_in(table, at->frame, 2),
        .frame_position = (uint8_t)offset_in(table, at->frame, 3),
        .frame_owner = (uint8_t)offset_in(table, at->frame, 5),
        .code_file = (uint8_t)offset_in(table, at->code, 1),
        .code_name = (uint8_t)offset_in(table, at->code, 3),
        .code_lines = (uint8_t)offset_in(table, at->code, 4),
        .code_first_line = (uint8_t)offset_in(table, at->code, 5),
        .code_bytecode = (uint16_t)offset_in(table, at->code, 9),
        .ascii_text = ascii_text,
        .other_text = (uint8_t)(ascii_text + 2 * sizeof(uint64_t)),
    };
}

static uint64_t address_of(const struct object *object, const char *name)
{
    struct elf_symbol symbol;

    return python_defines(object, name, &symbol) ? symbol.value : 0;
}

/* Returns 0xMMmm. Before 3.11 a file does not say, but each release brought new functions;
 * 0 is for any before 3.8. */
static uint32_t version_of(const struct object *object)
{
    struct elf_symbol symbol;
    uint32_t version = 0;

    if (python_defines(object, "Py_Version", &symbol)) {
        object_read(object, symbol.value, &version, sizeof(version));
        return version >> 16;
    }
    return python_defines(object, "PyIter_Send", NULL)     ? 0x30a
           : python_defines(object, "PyCMethod_New", NULL) ? 0x309
           : python_defines(object, "Py_RunMain", NULL)    ? 0x308
                                                           : 0;
}

static bool may_be_python(const struct object *object, const char *name)
{
    return object->status.st_size >= SMALLEST_INTERPRETER &&
           (strstr(name, "python") || object_section_named(object, PYTHON_RUNTIME_SECTION, NULL) ||
            object_is_program(object));
}

static struct python_part refuse(const char *name, const char *what, struct text *warnings)
{
    text_append_escaped(warnings, name);
    text_printf(warnings,
                " is %s, so its stacks are native only; CPython 3.%d to 3.%d with the GIL can be read\n",
                what, OLDEST_MINOR, NEWEST_MINOR);
    return (struct python_part){0};
}

static struct python_part variables_of(const struct object *object)
{
    return (struct python_part){.runtime = address_of(object, "_PyRuntime"),
                                .code_type = address_of(object, "PyCode_Type")};
}

static struct python_part study_interpreter(const struct object *object, const char *name,
                                            struct text *warnings)
{
    enum {
        FREE_THREADED_AT = 16,
        TABLE_SIZE = 1024
    };
    struct python_part part = variables_of(object);
    const uint32_t version = version_of(object);
    const uint16_t minor = version & 0xff;

    if (version >> 8 != 3 || minor < OLDEST_MINOR || minor > NEWEST_MINOR ||
        (minor < 11) == python_defines(object, "Py_Version", NULL) || !part.runtime || !part.code_type)
        return refuse(name, "an unknown version of Python", warnings);

    const struct bytes table = object_loaded_range(object, part.runtime, TABLE_SIZE);
    if (minor >= FIRST_SELF_DESCRIBING && (table.size < TABLE_SIZE || memcmp(table.data, "xdebugpy", 8) != 0))
        return refuse(name, "an unknown build of Python", warnings);
    if (minor >= FIRST_SELF_DESCRIBING && offset_in(table, FREE_THREADED_AT, 0))
        return refuse(name, "a free-threaded build of Python", warnings);
    part.layout =
        minor < FIRST_SELF_DESCRIBING ? layouts[minor - OLDEST_MINOR] : described_layout(table, minor);
    return part;
}

struct python_part python_study(const struct object *object, const char *name, struct text *warnings)
{
    if (object->header.e_ident[EI_CLASS] != ELFCLASS64)
        return (struct python_part){0};
    if (may_be_python(object, name) && python_defines(object, "PyEval_EvalFrameEx", NULL))
        return study_interpreter(object, name, warnings);
    if (object_section_named(object, PYTHON_RUNTIME_SECTION, NULL)) {
        text_append_escaped(warnings, name);
        text_append(warnings,
                    " holds a Python interpreter but not its symbols, so its stacks are native only; "
                    "do not strip it\n");
        return (struct python_part){0};
    }
    return object_is_program(object) ? variables_of(object) : (struct python_part){0};
}

void python_part_add(struct python_part *sum, const struct python_part *part, uint64_t bias)
{
    const bool is_interpreter = part->layout.minor;

    /* A program that has its own interpreter uses that, whatever an extension has dragged in. */
    if (is_interpreter && sum->layout.minor)
        return;
    if (is_interpreter)
        sum->layout = part->layout;
    if (part->runtime && !(is_interpreter && sum->runtime))
        sum->runtime = part->runtime + bias;
    if (part->code_type && !(is_interpreter && sum->code_type))
        sum->code_type = part->code_type + bias;
}

struct python_offsets python_offsets_of(const struct python_part *sum)
{
    struct python_offsets layout = sum->layout;

    if (layout.minor) {
        layout.interpreters += sum->runtime;
        layout.code_type = sum->code_type;
    }
    return layout;
}
