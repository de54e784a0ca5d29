#include "runtimes/python/interpreter.h"

#include "elf/elf_symbols.h"

#define PYTHON_RUNTIME_SECTION ".PyRuntime"
#define EVALUATOR "_PyEval_EvalFrameDefault"

enum {
    OLDEST_MINOR = 8,
    FIRST_SELF_DESCRIBING = 13,
    NEWEST_MINOR = 14,
    SMALLEST_INTERPRETER = 1 << 20,
};

/* clang-format off */
static const struct python_offsets known_offsets[] = {
    /* interp-     minor  interpreter:  thread:           frame:                      code:                               string:              names:
     * reters             next  thread  next  id   frame  caller code position owner  file name line lines bytecode      ascii other  runtime  as in their structure */
    {32, 0,        8,     0,    8,      8,    176, 24,    24,    32,  104,     0,     104, 112, 40,  120,  0,            48,   72,    0,       {56,  872, 168, 16, 32, 40}},
    {32, 0,        9,     0,    8,      8,    176, 24,    24,    32,  104,     0,     104, 112, 40,  120,  0,            48,   72,    0,       {856, 864, 168, 16, 32, 40}},
    {32, 0,        10,    0,    8,      8,    176, 24,    24,    32,  96,      0,     104, 112, 40,  120,  0,            48,   72,    0,       {856, 872, 168, 16, 32, 40}},
    {40, 0,        11,    0,    16,     8,    152, 56,    48,    32,  56,      68,    112, 128, 72,  136,  184,          48,   72,    0,       {888, 872, 168, 16, 32, 40}},
    {40, 0,        12,    0,    72,     8,    136, 56,    8,     0,   56,      70,    112, 128, 68,  136,  192,          40,   56,    0,       {944, 880, 168, 16, 32, 40}},
};
/* clang-format on */

/* Where the groups of _Py_DebugOffsets start.
 * Each is a list of 64-bit offsets, of which the first is a size. */
static const struct debug_groups {
    uint16_t runtime, interpreter, thread, frame, code, string, type, dict;
    uint16_t modules; /* its index in the interpreter's group */
} debug_groups[] = {
    {24, 48, 152, 224, 272, 536, 368, 448, 5}, /* 3.13 */
    {24, 48, 176, 248, 312, 616, 416, 528, 6}, /* 3.14 */
};

static uint64_t offset_in(struct bytes table, uint16_t group, size_t index)
{
    struct reader reader = reader_at(table, group + index * sizeof(uint64_t));

    return reader_u64(&reader);
}

static struct python_offsets described_offsets(struct bytes table, uint16_t minor)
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
        .names = {.modules = (uint16_t)offset_in(table, at->interpreter, at->modules),
                  .type_keys = 880,
                  .type_flags = (uint8_t)offset_in(table, at->type, 3),
                  .interpreter = (uint8_t)offset_in(table, at->thread, 3),
                  .dict_keys = (uint8_t)offset_in(table, at->dict, 1),
                  .dict_values = (uint8_t)offset_in(table, at->dict, 2)},
    };
}

/* Whether the file defines one of the interpreter's public symbols. `symbol` may be NULL. */
static bool python_defines(const struct object *object, const char *name, struct elf_symbol *symbol)
{
    /* A program that is linked with libpython.a need not export it. */
    const bool thorough =
        !object_segment(object, PT_DYNAMIC) || object_section_named(object, PYTHON_RUNTIME_SECTION, NULL);

    return elf_symbol_named(object, name, thorough, symbol ?: &(struct elf_symbol){0});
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

static struct python_offsets refuse(const char *name, const char *what, struct text *warnings)
{
    text_append_escaped(warnings, name);
    text_printf(warnings,
                " is %s, so its stacks are native only; CPython 3.%d to 3.%d with the GIL can be read\n",
                what, OLDEST_MINOR, NEWEST_MINOR);
    return (struct python_offsets){0};
}

static struct python_offsets variables_of(const struct object *object)
{
    return (struct python_offsets){.runtime = address_of(object, "_PyRuntime"),
                                   .code_type = address_of(object, "PyCode_Type")};
}

static struct python_offsets read_interpreter(const struct object *object, const char *name,
                                              struct text *warnings)
{
    enum {
        FREE_THREADED_AT = 16,
        TABLE_SIZE = 1024
    };
    const struct python_offsets part = variables_of(object);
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

    struct python_offsets offsets =
        minor < FIRST_SELF_DESCRIBING ? known_offsets[minor - OLDEST_MINOR] : described_offsets(table, minor);
    offsets.runtime = part.runtime;
    offsets.code_type = part.code_type;
    return offsets;
}

struct python_offsets python_detect(const struct object *object, const char *name, struct text *warnings)
{
    if (object->header.e_ident[EI_CLASS] != ELFCLASS64)
        return (struct python_offsets){0};
    if (may_be_python(object, name) && python_defines(object, "PyEval_EvalFrameEx", NULL))
        return read_interpreter(object, name, warnings);
    if (object_section_named(object, PYTHON_RUNTIME_SECTION, NULL)) {
        text_append_escaped(warnings, name);
        text_append(warnings,
                    " holds a Python interpreter but not its symbols, so its stacks are native only; "
                    "do not strip it\n");
        return (struct python_offsets){0};
    }
    return object_is_program(object) ? variables_of(object) : (struct python_offsets){0};
}

void python_offsets_add(struct python_offsets *process, const struct python_offsets *file, uint64_t bias)
{
    const struct python_offsets before = *process;

    /* A program that has its own interpreter uses that, whatever an extension has dragged in. */
    if (file->minor && process->minor)
        return;
    if (file->minor)
        *process = *file;
    process->runtime =
        file->runtime && !(file->minor && before.runtime) ? file->runtime + bias : before.runtime;
    process->code_type =
        file->code_type && !(file->minor && before.code_type) ? file->code_type + bias : before.code_type;
}

const struct evaluator *python_evaluator_find(struct evaluator *evaluator, const struct object *object)
{
    struct elf_symbol symbol;

    if (!evaluator->is_known && python_defines(object, EVALUATOR, &symbol))
        evaluator_find(evaluator, object, (struct function_range){symbol.value, symbol.value + symbol.size});
    evaluator->is_known = true;
    return evaluator->parts[0].end ? evaluator : NULL;
}

bool python_is_evaluating(struct evaluator *evaluator, const struct frame *frame)
{
    const struct object *object = frame->module->object;

    return object && python_evaluator_find(evaluator, object) && evaluator_has_frame(evaluator, frame);
}
