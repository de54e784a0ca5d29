/* The symbol sources that are sorted tables: .symtab, .dynsym, MiniDebugInfo and the PLT. */
#include <lzma.h>

#include "base/arena.h"
#include "elf/elf_symbols.h"
#include "elf/plt.h"
#include "symbols/source.h"

enum {
    MAX_IMAGE_SIZE = 128 << 20,    /* of MiniDebugInfo, decompressed */
    MAX_DECODER_MEMORY = 80 << 20, /* xz -9 needs 65 MiB */
    CHUNK_SIZE = 64 << 10,
};

/* The names point into the file that was read, or into one of the other members. */
struct symbol_table {
    VECTOR(struct table_symbol) entries; /* by address */
    struct arena unversioned_names;
    struct object *minidebug;
    struct text plt_list;
};

static void symbol_table_free(void *source)
{
    struct symbol_table *table = source;

    if (!table)
        return;
    free(table->entries.items);
    arena_deinit(&table->unversioned_names);
    object_free(table->minidebug);
    text_deinit(&table->plt_list);
    free(table);
}
DEFINE_AUTO(symbol_table)

/*
 * A symbol with no size names nothing, since what follows it may be a function that was stripped. These stubs
 * of the C library are the exception: they are written in assembly, and end up in a great many stacks.
 */
static uint64_t size_of_known_stub(const struct object *object, const char *name)
{
    /* The file may be another machine's. */
    static const struct {
        uint16_t machine;
        const char *name;
        uint64_t at_most;
    } stubs[] = {
        {EM_X86_64, "_start", 24},  {EM_X86_64, "_dl_start_user", 72},  {EM_X86_64, "__restore_rt", 10},
        {EM_AARCH64, "_start", 24}, {EM_AARCH64, "_dl_start_user", 72},
    };

    for (size_t i = 0; i < ARRAY_SIZE(stubs); i++)
        if (stubs[i].machine == object->header.e_machine && !strcmp(name, stubs[i].name))
            return stubs[i].at_most;
    return 0;
}

/* Returns NULL if `object` is NULL or the table has no functions. `object` must outlive the result. */
static struct symbol_table *symbol_table_new(const struct object *object, enum elf_table which)
{
    AUTO(symbol_table) struct symbol_table *table = object ? calloc(1, sizeof(*table)) : NULL;
    if (!table)
        return NULL;

    struct elf_symbol symbol;
    for (struct elf_symbol_iterator symbols = elf_symbols(object, which);
         elf_symbols_next(&symbols, &symbol);) {
        const uint64_t size = symbol.size ?: size_of_known_stub(object, symbol.name);
        const bool is_code =
            symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC || symbol.type == STT_NOTYPE;
        const struct table_symbol entry = {
            .start = symbol.value,
            .end = symbol.value + size,
            .name = symbol.name,
            .type = symbol.type,
            .is_public = symbol.is_public,
            .is_weak = symbol.is_weak,
            .is_old_version = symbol.is_old_version,
        };

        if (is_code && size && !VECTOR_PUSH(&table->entries, entry))
            return NULL;
    }
    VECTOR_SORT_BY(&table->entries, start);

    uint64_t reach = 0;
    VECTOR_FOR_EACH (entry, &table->entries)
        entry->reach = reach = MAX(reach, entry->end);
    return table->entries.count ? TAKE(table) : NULL;
}

/* Orders two names for the same code, the one that a programmer would have typed first. */
static int by_preference(const struct table_symbol *a, const struct table_symbol *b)
{
    return COMPARE(b->is_public, a->is_public)
               ?: COMPARE(a->is_old_version, b->is_old_version)
               ?: COMPARE(is_glibc_alias(a->name), is_glibc_alias(b->name))
               ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
               ?: COMPARE(elf_symbol_name_length(a->name), elf_symbol_name_length(b->name))
                      ?: strcmp(a->name, b->name);
}

/* Finds the innermost symbol whose size covers `elf_address`, under the most public of its names. */
static bool symbol_table_find(void *source, uint64_t elf_address, struct function *function)
{
    struct symbol_table *table = source;
    struct table_symbol *best = NULL;

    for (size_t i = VECTOR_UPPER_BOUND(&table->entries, start, elf_address); i-- > 0;) {
        struct table_symbol *entry = &table->entries.items[i];

        if (entry->reach <= elf_address || (best && entry->start < best->start))
            break;
        if (elf_address < entry->end && (!best || by_preference(entry, best) < 0))
            best = entry;
    }
    if (!best)
        return false;

    const size_t length = elf_symbol_name_length(best->name);
    function->name =
        best->name[length] ? arena_copy(&table->unversioned_names, best->name, length) : best->name;
    best->name = function->name ?: best->name; /* so that it is copied once */
    function->start = best->start;
    function->is_private = !best->is_public;

    const struct table_symbol *end =
        table->entries.items + VECTOR_UPPER_BOUND(&table->entries, start, best->start);
    for (function->symbols = best;
         function->symbols > table->entries.items && function->symbols[-1].start == best->start;)
        function->symbols--;
    function->symbol_count = (size_t)(end - function->symbols);
    return function->name;
}

/* The tables of a module's files in turn, since one may have been thinned out. */
struct table_chain {
    struct locator *locator;
    const struct module *module;
    VECTOR(struct symbol_table *) tables; /* of the files reached so far; NULL where one has none */
};

static void *open_symtab(struct locator *locator, const struct module *module)
{
    struct table_chain *chain = malloc(sizeof(*chain));

    if (chain)
        *chain = (struct table_chain){.locator = locator, .module = module};
    return chain;
}

static void close_symtab(void *source)
{
    struct table_chain *chain = source;

    VECTOR_FOR_EACH (table, &chain->tables)
        symbol_table_free(*table);
    free((void *)chain->tables.items);
    free(chain);
}

static bool find_in_symtab(void *source, uint64_t elf_address, struct function *function)
{
    struct table_chain *chain = source;

    for (size_t i = 0;; i++) {
        if (i == chain->tables.count) {
            const struct object *file = locator_file(chain->locator, chain->module, i);

            if (!file || !VECTOR_PUSH(&chain->tables, symbol_table_new(file, ELF_SYMTAB)))
                return false;
        }
        if (chain->tables.items[i] && symbol_table_find(chain->tables.items[i], elf_address, function))
            return true;
    }
}

const struct symbol_source symtab_source = {
    .open = open_symtab, .close = close_symtab, .find_function = find_in_symtab};

static void *dynsym_in(const struct object *file)
{
    return symbol_table_new(file, ELF_DYNSYM);
}

static void *open_dynsym(struct locator *locator, const struct module *module)
{
    return locator_open_table(locator, module, dynsym_in);
}

const struct symbol_source dynsym_source = {
    .open = open_dynsym, .close = symbol_table_free, .find_function = symbol_table_find};

/*
 * MiniDebugInfo, as Fedora and its relatives ship it: .gnu_debugdata is a small ELF file, packed with xz,
 * whose .symtab has the functions that .dynsym lacks.
 */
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

static void *open_minidebug(struct locator *locator, const struct module *module)
{
    const struct object *file;

    for (size_t i = 0; (file = locator_local_file(locator, module, i)); i++) {
        const struct bytes packed = object_section_bytes_named(file, ".gnu_debugdata");
        AUTO(object) struct object *object = packed.size ? unpack(packed, &file->cache->budget) : NULL;
        struct symbol_table *table = symbol_table_new(object, ELF_SYMTAB);

        if (table) {
            table->minidebug = TAKE(object);
            return table;
        }
    }
    return NULL;
}

const struct symbol_source minidebug_source = {
    .open = open_minidebug, .close = symbol_table_free, .find_function = symbol_table_find};

/* Takes the list of PLT stubs from a file of extracted symbols, or else decodes them. */
static void *stubs_in(const struct object *file)
{
    struct bytes list = object_section_bytes_named(file, PLT_LIST_SECTION);
    AUTO(symbol_table) struct symbol_table *table = calloc(1, sizeof(*table));

    if (!table)
        return NULL;
    if (!list.size) {
        plt_list(file, &table->plt_list);
        list = (struct bytes){(const uint8_t *)text_string(&table->plt_list),
                              table->plt_list.failed ? 0 : table->plt_list.chars.count};
    }
    for (struct reader reader = reader_at(list, 0); reader_left(&reader);) {
        struct table_symbol stub = {.start = reader_u64(&reader)};

        stub.end = reader_u64(&reader);
        stub.name = reader_string(&reader);
        if (reader.failed || !VECTOR_PUSH(&table->entries, stub))
            break;
    }
    VECTOR_SORT_BY(&table->entries, start);
    return table->entries.count ? TAKE(table) : NULL;
}

static void *open_plt(struct locator *locator, const struct module *module)
{
    return locator_open_table(locator, module, stubs_in);
}

static bool find_in_plt(void *source, uint64_t elf_address, struct function *function)
{
    const struct symbol_table *table = source;
    const size_t below = VECTOR_UPPER_BOUND(&table->entries, start, elf_address);
    const struct table_symbol *stub = below ? &table->entries.items[below - 1] : NULL;

    if (!stub || elf_address >= stub->end)
        return false;
    *function = (struct function){.name = stub->name, .start = stub->start, .is_plt_stub = true};
    return true;
}

const struct symbol_source plt_source = {
    .open = open_plt, .close = symbol_table_free, .find_function = find_in_plt};
