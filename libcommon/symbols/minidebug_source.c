/*
 * MiniDebugInfo, as Fedora and its relatives ship it: .gnu_debugdata is a small ELF file, packed with xz,
 * whose .symtab has the functions that .dynsym lacks.
 */
#include <lzma.h>

#include "symbols/symbol_table.h"

enum {
    MAX_IMAGE_SIZE = 128 << 20,
    MAX_DECODER_MEMORY = 80 << 20, /* xz -9 needs 65 MiB */
    CHUNK_SIZE = 64 << 10,
};

struct minidebug {
    struct object *object;
    struct symbol_table *table;
};

static struct object *unpack(struct bytes packed, struct read_budget *budget)
{
    __attribute__((cleanup(lzma_end))) lzma_stream stream = LZMA_STREAM_INIT;
    AUTO_VECTOR VECTOR(uint8_t) image = { 0 };
    struct object *object = NULL;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_DECODER_MEMORY, 0);

    stream.next_in = packed.data;
    stream.avail_in = packed.size;
    while (status == LZMA_OK && image.count < MAX_IMAGE_SIZE) {
        if (!read_budget_covers(budget, image.count + CHUNK_SIZE) ||
            !VECTOR_RESERVE(&image, image.count + CHUNK_SIZE))
            return NULL;
        stream.next_out = image.items + image.count;
        stream.avail_out = CHUNK_SIZE;
        status = lzma_code(&stream, LZMA_FINISH);
        image.count = stream.total_out;
    }
    if (status == LZMA_STREAM_END)
        error_free(object_from_bytes((struct bytes){image.items, image.count}, &object));
    /* Else what is packed inside it would multiply the budget again. */
    if (object)
        object->cache->budget.total = READ_BUDGET_BASE + image.count;
    return object;
}

static struct minidebug *read_from(const struct object *file)
{
    const struct bytes packed =
        object_section_bytes(file, object_section_named(file, ".gnu_debugdata", NULL));
    AUTO(object) struct object *object = packed.size ? unpack(packed, &file->cache->budget) : NULL;
    AUTO(symbol_table) struct symbol_table *table = symbol_table_new(object, ELF_SYMTAB);
    struct minidebug *minidebug = table ? malloc(sizeof(*minidebug)) : NULL;

    if (minidebug)
        *minidebug = (struct minidebug){.object = TAKE(object), .table = TAKE(table)};
    return minidebug;
}

static void *open_source(struct locator *locator, const struct module *module)
{
    struct minidebug *minidebug = NULL;
    const struct object *file;

    for (size_t i = 0; !minidebug && (file = locator_local_file(locator, module, i)); i++)
        minidebug = read_from(file);
    return minidebug;
}

static void close_source(void *source)
{
    struct minidebug *minidebug = source;

    symbol_table_free(minidebug->table);
    object_free(minidebug->object);
    free(minidebug);
}

static bool find_function(void *source, uint64_t elf_address, struct function *function)
{
    const struct minidebug *minidebug = source;

    return symbol_table_find(minidebug->table, elf_address, function);
}

const struct symbol_source minidebug_source = {
    .open = open_source, .close = close_source, .find_function = find_function};
