#include "runtimes/v8/build.h"

#include "elf/elf_symbols.h"

#define VERSION_PREFIX "_ZN2v88internal7Version6"

enum {
    SMALLEST_V8 = 16 << 20,
};

/* clang-format off */
static const struct v8_release releases[] = {
    /*      header  Code:             deopt  safepoint  bytecode
     *      size    deopt flags size  shift  count      positions  begin */
    {10, 2, 128,    16,   48,   40,   0,     0,         32,        0,  NULL},                                            /* Node.js 18 */
    {10, 8, 128,    16,   48,   40,   0,     0,         32,        0,  NULL},
    {11, 3, 16,     16,   48,   56,   0,     0,         32,        0,  NULL},                                            /* 20 */
    {11, 8, 32,     8,    40,   44,   0,     0,         32,        12, "5333213432103311111111111111111101111121"},
    {12, 4, 32,     8,    48,   52,   0,     0,         24,        12, "5333213432103311111111111111111101111121"},      /* 22 */
    {12, 9, 32,     8,    48,   52,   0,     0,         24,        14, "53332134332100331111111111111111111101111121"},
    {13, 6, 32,     8,    52,   56,   1,     4,         24,        14, "643321343331003311101111111111111111101111121"}, /* 24 */
};
/* clang-format on */

static uint32_t value_of(const struct object *object, const struct elf_symbol *symbol)
{
    uint32_t value = 0; /* which a variable that has no bytes in the file holds */

    object_read(object, symbol->value, &value, sizeof(value));
    return value;
}

/* Returns a bit for each constant that it has found. */
static uint64_t read_symbols(const struct object *object, struct v8_build *build, uint32_t *major,
                             uint32_t *minor)
{
#define AS_PREFIX(name, prefix) "v8dbg_" prefix,
    static const char *const prefixes[] = {V8_CONSTANTS(AS_PREFIX)};
    struct elf_symbol symbol;
    uint64_t found = 0;

    for (struct elf_symbol_iterator symbols = elf_symbols(object, ELF_DYNSYM);
         elf_symbols_next(&symbols, &symbol);) {
        if (!strcmp(symbol.name, VERSION_PREFIX "major_E"))
            *major = value_of(object, &symbol);
        if (!strcmp(symbol.name, VERSION_PREFIX "minor_E"))
            *minor = value_of(object, &symbol);
        for (size_t i = 0; symbol.name[0] == 'v' && i < V8_CONSTANT_COUNT; i++)
            if (has_prefix(symbol.name, prefixes[i]) && !strstr(symbol.name, "Log2")) {
                build->constants[i] = value_of(object, &symbol);
                found |= UINT64_C(1) << i;
            }
    }
    return found;
}

bool v8_build_read(const struct module *module, struct v8_build *build, struct text *warnings)
{
    const struct object *object = module->object;
    const uint64_t needed = (UINT64_C(1) << V8_FIRST_OPTIONAL) - 1;
    uint32_t major = 0, minor = 0;

    if (object->status.st_size < SMALLEST_V8 || object->header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    *build = (struct v8_build){.module = module};

    const uint64_t found = read_symbols(object, build, &major, &minor);
    if (!found)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(releases); i++)
        if (releases[i].major == major && releases[i].minor == minor)
            build->release = &releases[i];
    if (build->release && (found & needed) == needed &&
        build->constants[V8_TAGGED_SIZE] == sizeof(uint64_t)) {
        build->has_builtin_symbols = object_section_of_type(object, SHT_SYMTAB, NULL);
        return true;
    }
    text_append_escaped(warnings, module->name);
    text_printf(
        warnings,
        " has an unknown %s of V8 (%u.%u), so its stacks are native only; Node.js 18 to 24 can be read\n",
        build->release ? "build" : "version", major, minor);
    return false;
}

/* The two ids are not among the constants, but each has always followed a field that is. */
struct v8_offsets v8_offsets_of(const struct v8_build *build)
{
    const uint32_t *constants = build->constants;

    return (struct v8_offsets){
        .build = build->number,
        .shared = (uint8_t)constants[V8_FUNCTION_SHARED],
        .script = (uint8_t)constants[V8_SHARED_SCRIPT],
        .literal_id = (uint8_t)(constants[V8_SHARED_FLAGS] + sizeof(uint32_t)),
        .script_id = (uint8_t)(constants[V8_SCRIPT_LINE_ENDS] + sizeof(uint64_t) + sizeof(uint32_t)),
    };
}

/* They are megabytes of code in one piece, with no unwind data, and a stripped file has no symbol for them.
 */
struct function_range v8_builtins(struct v8_build *build)
{
    if (!build->builtins.end && build->module->object)
        build->builtins = eh_frame_widest_gap(build->module->object);
    return build->builtins;
}
