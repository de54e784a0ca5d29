#include "symbols/symbolizer.h"

#include <inttypes.h>
#include <string.h>

#include "base/interner.h"
#include "base/map.h"
#include "object/function_ranges.h"
#include "symbols/source.h"

/* For each address, the first that knows it wins. */
static const struct symbol_source *const sources[] = {&symtab_source, &dynsym_source};

/* What has been loaded for one module. Each part waits until an address needs it. */
struct module_symbols {
    struct {
        bool tried;
        void *data;
    } sources[ARRAY_SIZE(sources)];
    bool has_ranges;
    struct function_ranges ranges;
};

struct symbolizer {
    struct locator *locator;
    struct kernel_namer kernel;
    struct map modules;
    struct interner frames;
    VECTOR(const struct named_frame *) names; /* by frame id; NULL until asked for */
    struct arena arena;
};

struct error *symbolizer_new(struct locator *locator, struct kernel_namer kernel, struct symbolizer **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct symbolizer){.locator = locator, .kernel = kernel};
    return NULL;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    MAP_FOR_EACH (slot, &symbolizer->modules) {
        const struct module_symbols *symbols = slot->value;

        for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
            if (symbols->sources[i].data)
                sources[i]->close(symbols->sources[i].data);
        free(symbols->ranges.items);
    }
    map_deinit(&symbolizer->modules);
    interner_deinit(&symbolizer->frames);
    free((void *)symbolizer->names.items);
    arena_deinit(&symbolizer->arena);
    free(symbolizer);
}

/* The kernel says "name+0x1f/0x80" or "name+0x1f/0x80 [module]"; or "0x..." if it has no name. */
static struct error *name_kernel_frame(struct symbolizer *symbolizer, struct named_frame *named)
{
    const struct kernel_namer *kernel = &symbolizer->kernel;
    const char *text = kernel->name(kernel->context, frame_lookup_offset(&named->frame));
    const char *plus = strchr(text, '+');

    named->module_name = "kernel";
    if (!plus) {
        TRY_ALLOC(named->symbol.name =
                      arena_printf(&symbolizer->arena, "[kernel+0x%" PRIx64 "]", named->frame.offset));
        return NULL;
    }

    const char *module = strchr(plus, '[');
    if (module)
        named->module_name = arena_copy(&symbolizer->arena, module + 1, strcspn(module + 1, " ]"));
    named->symbol = (struct symbol){
        .name = arena_copy(&symbolizer->arena, text, (size_t)(plus - text)),
        .is_named = true,
        .has_offset = true,
        .offset = strtoull(plus + 1, NULL, 16) + named->frame.after_call,
    };
    TRY_ALLOC(named->symbol.name && named->module_name);
    return NULL;
}

static struct module_symbols *symbols_of(struct symbolizer *symbolizer, const struct module *module)
{
    struct module_symbols *symbols = map_get(&symbolizer->modules, (uintptr_t)module);
    if (symbols)
        return symbols;

    symbols = arena_alloc(&symbolizer->arena, sizeof(*symbols));
    return symbols && map_put(&symbolizer->modules, (uintptr_t)module, symbols) ? symbols : NULL;
}

static bool find_function(struct symbolizer *symbolizer, const struct module *module,
                          struct module_symbols *symbols, uint64_t elf_address, struct function *function)
{
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        if (!symbols->sources[i].tried)
            symbols->sources[i].data = sources[i]->open(symbolizer->locator, module);
        symbols->sources[i].tried = true;
        if (symbols->sources[i].data &&
            sources[i]->find_function(symbols->sources[i].data, elf_address, function))
            return true;
    }
    return false;
}

static struct error *name_file_frame(struct symbolizer *symbolizer, struct named_frame *named)
{
    const struct frame *frame = &named->frame;
    const struct object *program = locator_program(symbolizer->locator, frame->module);
    struct module_symbols *symbols = symbols_of(symbolizer, frame->module);
    struct symbol *symbol = &named->symbol;
    struct function function = {0};
    uint64_t elf_address = 0;

    TRY_ALLOC(symbols);
    named->module_name = frame->module->name;
    if (program && object_elf_address(program, frame_lookup_offset(frame), &elf_address)) {
        symbol->has_offset = symbol->is_named =
            find_function(symbolizer, frame->module, symbols, elf_address, &function);
        if (!symbol->is_named) {
            if (!symbols->has_ranges)
                TRY(function_ranges_read(program, &symbols->ranges));
            symbols->has_ranges = true;

            const struct function_range *range = function_ranges_find(&symbols->ranges, elf_address);
            symbol->has_offset = range;
            function.start = range ? range->start : 0;
        }
    }
    if (symbol->has_offset)
        symbol->offset = elf_address + frame->after_call - function.start;
    symbol->name = symbol->is_named ? function.name
                                    : arena_printf(&symbolizer->arena, "[%s+0x%" PRIx64 "]",
                                                   named->module_name, frame->offset - symbol->offset);
    TRY_ALLOC(symbol->name);
    return NULL;
}

static struct error *name_frame(struct symbolizer *symbolizer, struct named_frame *named)
{
    if (named->frame.kind == FRAME_KERNEL)
        return name_kernel_frame(symbolizer, named);
    if (named->frame.kind == FRAME_FILE)
        return name_file_frame(symbolizer, named);
    TRY_ALLOC(named->symbol.name =
                  arena_printf(&symbolizer->arena, "[anon+0x%" PRIx64 "]", named->frame.offset));
    return NULL;
}

struct error *symbolizer_name(struct symbolizer *symbolizer, uint32_t id, const struct named_frame **result)
{
    if (!symbolizer->names.items[id]) {
        struct named_frame *named = arena_alloc(&symbolizer->arena, sizeof(*named));

        TRY_ALLOC(named);
        named->frame = *(const struct frame *)symbolizer->frames.entries.items[id].bytes;
        TRY(name_frame(symbolizer, named));
        symbolizer->names.items[id] = named;
    }
    *result = symbolizer->names.items[id];
    return NULL;
}

struct error *symbolizer_intern(struct symbolizer *symbolizer, const struct frame *frame, uint32_t *id)
{
    const struct named_frame *named;

    TRY_ALLOC(VECTOR_RESERVE(&symbolizer->names, symbolizer->names.count + 1));
    TRY_ALLOC(interner_add(&symbolizer->frames, frame, sizeof(*frame), id));
    if (*id < symbolizer->names.count)
        return NULL;
    symbolizer->names.items[symbolizer->names.count++] = NULL;
    return frame->kind == FRAME_KERNEL ? symbolizer_name(symbolizer, *id, &named) : NULL;
}
