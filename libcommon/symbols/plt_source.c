/* The procedure linkage table as a source. */
#include "elf/plt.h"
#include "symbols/source.h"

struct plt_names {
    struct text list;
    VECTOR(struct table_symbol) stubs;
};

static void close_source(void *source)
{
    struct plt_names *names = source;

    text_deinit(&names->list);
    free(names->stubs.items);
    free(names);
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct table_symbol *)a)->start, ((const struct table_symbol *)b)->start);
}

static void *stubs_in(const struct object *file)
{
    struct bytes list = object_section_bytes(file, object_section_named(file, PLT_LIST_SECTION, NULL));
    struct plt_names *names = calloc(1, sizeof(*names));

    if (!names)
        return NULL;
    if (!list.size) {
        plt_list(file, &names->list);
        list = (struct bytes){(const uint8_t *)text_string(&names->list),
                              names->list.failed ? 0 : names->list.chars.count};
    }
    for (struct reader reader = reader_at(list, 0); reader_left(&reader);) {
        struct table_symbol stub = {.start = reader_u64(&reader)};

        stub.end = reader_u64(&reader);
        stub.name = reader_string(&reader);
        if (reader.failed || !VECTOR_PUSH(&names->stubs, stub))
            break;
    }
    VECTOR_SORT(&names->stubs, by_start);
    if (names->stubs.count)
        return names;
    close_source(names);
    return NULL;
}

static void *open_source(struct locator *locator, const struct module *module)
{
    return locator_open_table(locator, module, stubs_in);
}

static bool find_function(void *source, uint64_t elf_address, struct function *function)
{
    const struct plt_names *names = source;
    const size_t below = VECTOR_UPPER_BOUND(&names->stubs, start, elf_address);
    const struct table_symbol *stub = below ? &names->stubs.items[below - 1] : NULL;

    if (!stub || elf_address >= stub->end)
        return false;
    *function = (struct function){.name = stub->name, .start = stub->start, .is_plt_stub = true};
    return true;
}

const struct symbol_source plt_source = {
    .open = open_source, .close = close_source, .find_function = find_function};
