#include "symbols/symbolizer.h"

#include <inttypes.h>
#include <string.h>

#include "base/interner.h"
#include "base/map.h"
#include "symbols/demangle.h"
#include "symbols/module_symbols.h"

struct symbolizer {
    struct locator *locator;
    struct kernel_namer kernel;
    struct naming_options options;
    struct map modules;   /* to their module_symbols */
    struct map demangled; /* by the address of the mangled name */
    struct interner frames;
    VECTOR(const struct named_frame *) names; /* by frame id; NULL until asked for */
    struct source_lines lines;
    struct arena arena;
};

struct error *symbolizer_new(struct locator *locator, struct kernel_namer kernel,
                             struct naming_options options, struct symbolizer **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct symbolizer){.locator = locator, .kernel = kernel, .options = options};
    return NULL;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    MAP_FOR_EACH (slot, &symbolizer->modules)
        module_symbols_free(slot->value);
    map_deinit(&symbolizer->modules);
    map_deinit(&symbolizer->demangled);
    interner_deinit(&symbolizer->frames);
    free((void *)symbolizer->names.items);
    free(symbolizer->lines.items);
    arena_deinit(&symbolizer->arena);
    free(symbolizer);
}

static struct error *leave_nameless(struct symbolizer *symbolizer, struct named_frame *named,
                                    const char *place)
{
    named->physical.name = arena_printf(&symbolizer->arena, "[%s%s0x%" PRIx64 "]", place, *place ? "+" : "",
                                        named->frame.offset - named->offset);
    TRY_ALLOC(named->physical.name);
    return NULL;
}

/* The kernel says "name+0x1f/0x80" or "name+0x1f/0x80 [module]"; or "0x..." if it has no name. */
static struct error *name_kernel_frame(struct symbolizer *symbolizer, struct named_frame *named)
{
    const struct kernel_namer *kernel = &symbolizer->kernel;
    const char *text = kernel->name(kernel->context, frame_lookup_offset(&named->frame));
    const char *plus = strchr(text, '+');

    named->module_name = "kernel";
    if (!plus)
        return leave_nameless(symbolizer, named, "kernel");

    const char *module = strchr(plus, '[');
    if (module)
        named->module_name = arena_copy(&symbolizer->arena, module + 1, strcspn(module + 1, " ]"));
    named->physical.name = arena_copy(&symbolizer->arena, text, (size_t)(plus - text));
    named->is_named = named->has_offset = true;
    named->offset = strtoull(plus + 1, NULL, 16) + named->frame.after_call;
    TRY_ALLOC(named->physical.name && named->module_name);
    return NULL;
}

static struct module_symbols *symbols_of(struct symbolizer *symbolizer, const struct module *module)
{
    struct module_symbols *known = map_get(&symbolizer->modules, (uintptr_t)module);
    if (known)
        return known;

    AUTO(module_symbols) struct module_symbols *symbols = module_symbols_new(symbolizer->locator, module);
    return symbols && map_put(&symbolizer->modules, (uintptr_t)module, symbols) ? TAKE(symbols) : NULL;
}

static const char *readable(struct symbolizer *symbolizer, const char *name)
{
    const char *known =
        symbolizer->options.demangle ? map_get(&symbolizer->demangled, (uintptr_t)name) : name;
    if (known)
        return known;

    const char *demangled = demangle(name, &symbolizer->arena);
    return map_put(&symbolizer->demangled, (uintptr_t)name, (void *)demangled) ? demangled : name;
}

static struct symbol symbol_at(const struct symbolizer *symbolizer, const char *name,
                               const struct source_line *place)
{
    const bool has_line = symbolizer->options.lines && place->file && place->line;

    return (struct symbol){
        .name = name, .file = has_line ? place->file : NULL, .line = has_line ? place->line : 0};
}

static struct error *add_lines(struct symbolizer *symbolizer, struct module_symbols *symbols,
                               uint64_t elf_address, struct named_frame *named)
{
    struct source_lines *lines = &symbolizer->lines;

    module_symbols_lines(symbols, elf_address, symbolizer->options.lines, lines);
    if (!lines->count)
        return NULL;
    named->physical = symbol_at(symbolizer, named->physical.name, &lines->items[--lines->count]);
    if (!symbolizer->options.inlines || !lines->count)
        return NULL;

    struct symbol *inlined = arena_alloc(&symbolizer->arena, lines->count * sizeof(*inlined));
    TRY_ALLOC(inlined);
    named->inlined = inlined;
    VECTOR_FOR_EACH (line, lines)
        if (line->function)
            inlined[named->inlined_count++] =
                symbol_at(symbolizer, readable(symbolizer, line->function), line);
    return NULL;
}

static struct error *name_file_frame(struct symbolizer *symbolizer, struct named_frame *named)
{
    const struct frame *frame = &named->frame;
    const bool wants_source = symbolizer->options.inlines || symbolizer->options.lines;
    struct module_symbols *symbols = symbols_of(symbolizer, frame->module);
    struct function function = {0};
    uint64_t elf_address;

    TRY_ALLOC(symbols);
    named->module_name = locator_module_name(symbolizer->locator, frame->module);
    if (!locator_elf_address(symbolizer->locator, frame->module, frame_lookup_offset(frame), &elf_address))
        return leave_nameless(symbolizer, named, named->module_name);

    named->is_named = module_symbols_function(symbols, elf_address, wants_source, &function);
    named->has_offset =
        named->is_named || module_symbols_function_start(symbols, elf_address, &function.start);
    if (named->has_offset)
        named->offset = elf_address + frame->after_call - function.start;
    if (!named->is_named)
        return leave_nameless(symbolizer, named, named->module_name);
    named->physical.name = readable(symbolizer, function.name);
    return wants_source ? add_lines(symbolizer, symbols, elf_address, named) : NULL;
}

static struct error *name_frame(struct symbolizer *symbolizer, struct named_frame *named)
{
    if (named->frame.kind == FRAME_KERNEL)
        return name_kernel_frame(symbolizer, named);
    if (named->frame.kind == FRAME_FILE)
        return name_file_frame(symbolizer, named);
    return leave_nameless(symbolizer, named, named->frame.kind == FRAME_ANONYMOUS ? "anon" : "");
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
