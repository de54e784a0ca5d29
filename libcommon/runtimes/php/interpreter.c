#include "runtimes/php/interpreter.h"

enum {
    SMALLEST_ENGINE = 1 << 20,
    SMALLEST_HYBRID_EVALUATOR = 16 << 10, /* they have nearly 40 KiB, and the other kinds under one */
    MODULE_ENTRY_SIZE = 168,
};

/* From Zend/zend_globals.h and Zend/zend_compile.h. The offsets that all share are in bpf/runtimes/php.h. */
static const struct version {
    uint32_t api;                    /* ZEND_MODULE_API_NO, which changes whenever a structure does */
    uint16_t current_execute_data;   /* in executor_globals */
    uint8_t last, opcodes, filename; /* in a zend_op_array */
} versions[] = {
    {20210902, 488, 68, 72, 144},  /* 8.1 */
    {20220829, 488, 80, 88, 152},  /* 8.2 */
    {20230831, 488, 76, 80, 144},  /* 8.3 */
    {20240924, 488, 96, 104, 168}, /* 8.4 */
    {20250925, 512, 96, 104, 168}, /* 8.5 */
};

/* The start of a zend_module_entry. */
struct module_header {
    uint32_t size;
    uint32_t api;
    uint8_t is_debug;
    uint8_t is_thread_safe;
    uint8_t padding[6];
};

bool php_find_evaluator(const struct object *object, struct elf_symbol *evaluator)
{
    return object->header.e_ident[EI_CLASS] == ELFCLASS64 && object->status.st_size >= SMALLEST_ENGINE &&
           elf_symbol_named(object, "execute_ex", false, evaluator) &&
           elf_symbol_named(object, "zend_execute_ex", false, &(struct elf_symbol){0});
}

bool php_is_hybrid_vm(uint64_t evaluator_size)
{
    return evaluator_size >= SMALLEST_HYBRID_EVALUATOR;
}

/* No symbol gives the version before 8.3, but each built-in extension says what it was compiled for. Returns
 * zeros if there is none. */
static struct module_header find_module_header(const struct object *object)
{
    const struct bytes data = object_section_bytes_named(object, ".data");

    for (size_t at = 0; at + MODULE_ENTRY_SIZE <= data.size; at += sizeof(uint64_t)) {
        struct reader reader = reader_at(data, at);
        struct module_header header;

        reader_copy(&reader, &header, sizeof(header));
        if (header.size == MODULE_ENTRY_SIZE && header.api / 1000000 == 20)
            return header;
    }
    return (struct module_header){0};
}

static struct php_offsets refuse(const char *name, const char *what, struct text *warnings)
{
    text_append_escaped(warnings, name);
    text_printf(warnings,
                " is %s of PHP, so its stacks are native only; the usual builds of 8.1 to 8.5 can be read\n",
                what);
    return (struct php_offsets){0};
}

struct php_offsets php_read_offsets(const struct object *object, const char *name,
                                    const struct elf_symbol *evaluator, struct text *warnings)
{
    const struct module_header header = find_module_header(object);
    const struct version *version = versions;
    struct elf_symbol globals;

    while (version->api != header.api)
        if (++version == versions + ARRAY_SIZE(versions))
            return refuse(name, "an unknown version", warnings);
    if (header.is_thread_safe)
        return refuse(name, "a thread-safe build", warnings);
    if (header.is_debug)
        return refuse(name, "a debug build", warnings);
    if (!elf_symbol_named(object, "executor_globals", false, &globals))
        return refuse(name, "an unknown build", warnings);
    return (struct php_offsets){.current_frame = globals.value + version->current_execute_data,
                                .evaluator = evaluator->value,
                                .opline_count = version->last,
                                .oplines = version->opcodes,
                                .file = version->filename};
}
