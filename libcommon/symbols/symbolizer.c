#include "symbols/symbolizer.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/interner.h"
#include "base/map.h"
#include "base/memory.h"
#include "dwarf/sections.h"
#include "elf/elf_symbols.h"
#include "elf/identity.h"
#include "elf/object.h"
#include "symbols/demangle.h"
#include "symbols/module_symbols.h"
#include "symbols/offset_check.h"
#include "symbols/raw_frame.h"

struct module_state {
    struct module_symbols *symbols; /* NULL until needed */
    struct offset_check offsets;
    VECTOR(uint32_t) frames; /* ids interned since symbolizer_forget() */
    const char *file_key;
    const struct identity *identity;
    struct nameless_file nameless;
};

enum {
    RECENT_FRAMES = 1024,
};

struct recent_frame {
    struct frame frame;
    uint32_t number; /* its id plus 1; 0 in an unused one */
};

struct symbolizer {
    struct locator *locator;
    struct kernel_namer kernel;
    struct naming_options options;
    uint64_t generation;
    struct map modules; /* to their module_state */
    /* Names are copied, because they outlive the files that they come from. */
    struct interner strings;
    struct map demangled;  /* by interned name */
    struct map bare_names; /* to their frames, the same way */
    struct interner frames;
    VECTOR(const struct named_frame *) names; /* by frame id; NULL until asked for */
    struct source_lines lines;
    struct arena arena;
    /* By hash: one cache miss, where `frames` takes three. NULL without a locator: a recorder has hundreds of
     * those. */
    struct recent_frame *recent;
};

const char *symbol_title(const struct symbol *symbol, struct text *buffer)
{
    if (!symbol->script)
        return symbol->name;
    text_clear(buffer);
    text_printf(buffer, "%s [%s]", symbol->name, symbol->script);
    return text_string(buffer);
}

struct error *symbolizer_new(struct locator *locator, struct kernel_namer kernel,
                             struct naming_options options, struct symbolizer **result)
{
    AUTO(symbolizer) struct symbolizer *symbolizer = malloc(sizeof(*symbolizer));

    TRY_ALLOC(symbolizer);
    *symbolizer = (struct symbolizer){.locator = locator, .kernel = kernel, .options = options};
    if (locator)
        TRY_ALLOC(symbolizer->recent = calloc(RECENT_FRAMES, sizeof(*symbolizer->recent)));
    *result = TAKE(symbolizer);
    return NULL;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    MAP_FOR_EACH (slot, &symbolizer->modules) {
        struct module_state *state = slot->value;

        module_symbols_free(state->symbols);
        offset_check_deinit(&state->offsets);
        free(state->frames.items);
    }
    interner_deinit(&symbolizer->strings);
    map_deinit(&symbolizer->modules);
    map_deinit(&symbolizer->demangled);
    map_deinit(&symbolizer->bare_names);
    interner_deinit(&symbolizer->frames);
    free((void *)symbolizer->names.items);
    free(symbolizer->lines.items);
    free(symbolizer->recent);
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

/* A file that needs its hash has no id of its own, whatever its notes say. Returns NULL if memory ran out. */
static const struct identity *whole_identity(struct symbolizer *symbolizer, const struct module *module,
                                             struct identity identity)
{
    if (identity.has_hash)
        identity.gnu = (struct build_id){0};
    else if (module->object && !module->special)
        identity.has_hash = object_content_hash(module->object, identity.hash);
    return arena_copy(&symbolizer->arena, &identity, sizeof(identity));
}

static struct error *state_of(struct symbolizer *symbolizer, const struct module *module,
                              struct module_state **state)
{
    if ((*state = map_get(&symbolizer->modules, (uintptr_t)module)))
        return NULL;
    TRY_ALLOC(*state = arena_alloc(&symbolizer->arena, sizeof(**state)));
    TRY_ALLOC(map_put(&symbolizer->modules, (uintptr_t)module, *state));

    /* In a report that is not raw, the key is only shown, as a build id. */
    const struct identity identity = module_identity(module);
    const char *key = symbolizer->options.raw
                          ? raw_key_format(&symbolizer->arena, module)
                          : arena_string(&symbolizer->arena, identity_key(&identity).text);
    TRY_ALLOC(key);
    (*state)->file_key = *key ? key : NULL;
    if (symbolizer->options.keeps_identities)
        TRY_ALLOC((*state)->identity = whole_identity(symbolizer, module, identity));
    (*state)->offsets = (struct offset_check){.locator = symbolizer->locator, .module = module};
    return symbolizer->options.on_new_module
               ? symbolizer->options.on_new_module(symbolizer->options.context, module)
               : NULL;
}

static struct error *set_name(struct symbolizer *symbolizer, const char *name, struct symbol *symbol)
{
    TRY_ALLOC(symbol->name = name = interner_string(&symbolizer->strings, name));
    if (symbolizer->options.demangle && !(symbol->name = map_get(&symbolizer->demangled, (uintptr_t)name))) {
        symbol->name = demangle(name, &symbolizer->arena);
        TRY_ALLOC(map_put(&symbolizer->demangled, (uintptr_t)name, (void *)symbol->name));
    }
    return NULL;
}

static struct error *set_line(struct symbolizer *symbolizer, const struct source_line *place,
                              struct symbol *symbol)
{
    if (symbolizer->options.lines && place->file && place->line) {
        TRY_ALLOC(symbol->file = interner_string(&symbolizer->strings, place->file));
        symbol->line = place->line;
    }
    return NULL;
}

static struct error *add_lines(struct symbolizer *symbolizer, struct module_symbols *symbols,
                               uint64_t elf_address, struct named_frame *named)
{
    struct source_lines *lines = &symbolizer->lines;

    module_symbols_lines(symbols, elf_address, symbolizer->options.lines, lines);
    if (!lines->count)
        return NULL;
    TRY(set_line(symbolizer, &lines->items[--lines->count], &named->physical));
    if (!symbolizer->options.inlines || !lines->count)
        return NULL;

    struct symbol *inlined = arena_alloc(&symbolizer->arena, lines->count * sizeof(*inlined));
    TRY_ALLOC(named->inlined = inlined);
    VECTOR_FOR_EACH (line, lines) {
        if (!line->function)
            continue;
        TRY(set_name(symbolizer, line->function, &inlined[named->inlined_count]));
        TRY(set_line(symbolizer, line, &inlined[named->inlined_count++]));
    }
    return NULL;
}

static struct error *leave_raw(struct symbolizer *symbolizer, struct named_frame *named)
{
    named->has_offset = false;
    TRY_ALLOC(named->physical.name = raw_frame_format(&symbolizer->arena, named->module_name,
                                                      frame_lookup_offset(&named->frame), named->file_key));
    return NULL;
}

static bool has_debug_symbols(struct locator *locator, const struct module *module)
{
    const struct object *file;

    for (size_t i = 0; (file = locator_local_file(locator, module, i)); i++)
        if (object_has_dwarf(file))
            return true;
    return false;
}

static uint64_t memory_need(struct locator *locator, const struct module *module)
{
    const struct object *file;
    uint64_t refused = 0;

    for (size_t i = 0; (file = locator_local_file(locator, module, i)); i++)
        refused += file->cache->budget.beyond_memory_limit;
    /* Doubled: the data also needs an index, and may refer to more that has not been read yet. */
    return refused ? 2 * (memory_limit().size + refused) : 0;
}

static enum nameless_cause nameless_cause(const struct symbolizer *symbolizer,
                                          const struct module_state *state, const struct identity *identity)
{
    const struct module *module = state->offsets.module;

    if (offset_check_has_failed(&state->offsets))
        return NAMELESS_OFFSETS_DIFFER;
    if (state->nameless.memory_need)
        return NAMELESS_NO_MEMORY;
    if (module->special || has_debug_symbols(symbolizer->locator, module))
        return NAMELESS_OUTSIDE_SYMBOLS;
    if (identity->gnu.size || identity->go[0] || module->identity)
        return NAMELESS_NO_SYMBOLS;
    return module->fault == FILE_REWRITTEN || module->fault == FILE_NOT_ELF ? NAMELESS_UNKNOWN_CODE
                                                                            : NAMELESS_NO_BUILD_ID;
}

static struct error *leave_nameless_in_file(struct symbolizer *symbolizer, struct module_state *state,
                                            struct named_frame *named)
{
    const struct module *module = named->frame.module;

    if (!state->nameless.description) {
        const struct identity identity = module_identity(module);
        const bool name_is_id = !strcmp(named->module_name, build_id_format(&identity.gnu).hex);

        state->nameless.memory_need = memory_need(symbolizer->locator, module);
        state->nameless.cause = nameless_cause(symbolizer, state, &identity);
        state->nameless.description =
            state->nameless.cause == NAMELESS_UNKNOWN_CODE
                ? arena_string(&symbolizer->arena, named->module_name)
            : name_is_id
                ? arena_printf(&symbolizer->arena, "the file with %s", identity_format(&identity).text)
                : arena_printf(&symbolizer->arena, "%s (%s)", named->module_name,
                               identity_format(&identity).text);
        TRY_ALLOC(state->nameless.description);
    }
    named->nameless_in = &state->nameless;
    return symbolizer->options.raw && named->file_key ? leave_raw(symbolizer, named)
                                                      : leave_nameless(symbolizer, named, named->module_name);
}

static bool find_elf_address(struct symbolizer *symbolizer, struct module_state *state,
                             struct named_frame *named, uint64_t *elf_address)
{
    const struct module *module = named->frame.module;
    const uint64_t file_offset = frame_lookup_offset(&named->frame);

    /* A program's own segments were read when it was opened, so they hold even if it has been rewritten. */
    if (!offset_check_is_needed(module))
        return object_elf_address(module->object, file_offset, elf_address);
    if (offset_check_elf_address(&state->offsets, state->symbols, file_offset, elf_address))
        return true;
    if (offset_check_has_failed(&state->offsets)) {
        named->module_name = module->name; /* the offset is not one in the file that matched */
        if (!state->nameless.description)
            locator_note_mismatch(symbolizer->locator, module);
    }
    return false;
}

static struct error *name_file_frame(struct symbolizer *symbolizer, struct named_frame *named)
{
    const struct frame *frame = &named->frame;
    const bool wants_source = symbolizer->options.inlines || symbolizer->options.lines;
    SCOPED(text) struct text special = {0};
    struct function function = {0};
    struct module_state *state;
    uint64_t elf_address;

    TRY(state_of(symbolizer, frame->module, &state));
    named->file_key = state->file_key;
    named->identity = state->identity;
    named->module_name = locator_module_name(symbolizer->locator, frame->module);
    if (symbolizer->options.raw == RAW_ALWAYS && named->file_key)
        return leave_raw(symbolizer, named);
    if (!state->symbols)
        TRY_ALLOC(state->symbols = module_symbols_new(symbolizer->locator, frame->module));
    if (!find_elf_address(symbolizer, state, named, &elf_address))
        return leave_nameless_in_file(symbolizer, state, named);

    named->is_named = module_symbols_function(state->symbols, elf_address, wants_source, &function);
    named->runtime = function.runtime;
    named->has_offset =
        named->is_named || module_symbols_function_start(state->symbols, elf_address, &function.start);
    if (named->has_offset)
        named->offset = elf_address + frame->after_call - function.start;
    if (!named->is_named)
        return leave_nameless_in_file(symbolizer, state, named);
    if (module_symbols_special_name(state->symbols, &function, symbolizer->options.demangle, &special)) {
        TRY_ALLOC(!special.failed &&
                  (named->physical.name = interner_string(&symbolizer->strings, text_string(&special))));
        return NULL;
    }
    TRY(set_name(symbolizer, function.name, &named->physical));
    return wants_source ? add_lines(symbolizer, state->symbols, elf_address, named) : NULL;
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

struct error *symbolizer_name_in_stack(struct symbolizer *symbolizer, const uint32_t *ids, size_t index,
                                       struct named_frame *result)
{
    const struct named_frame *named, *callee;

    TRY(symbolizer_name(symbolizer, ids[index], &named));
    *result = *named;
    if (!index || !named->inlined_count)
        return NULL;
    TRY(symbolizer_name(symbolizer, ids[index - 1], &callee));
    if (is_split_off_part(callee->physical.name, named->inlined[0].name)) {
        result->inlined++;
        result->inlined_count--;
    }
    return NULL;
}

static struct error *intern(struct symbolizer *symbolizer, const struct frame *frame, uint32_t *id)
{
    const struct named_frame *named;
    struct module_state *state;

    TRY_ALLOC(VECTOR_RESERVE(&symbolizer->names, symbolizer->names.count + 1));
    TRY_ALLOC(interner_add(&symbolizer->frames, frame, sizeof(*frame), id));
    if (*id < symbolizer->names.count)
        return NULL;
    symbolizer->names.items[symbolizer->names.count++] =
        frame->kind == FRAME_NAMED ? (const struct named_frame *)frame->offset : NULL;
    if (frame->kind != FRAME_FILE)
        return symbolizer_name(symbolizer, *id, &named);
    TRY(state_of(symbolizer, frame->module, &state));
    TRY_ALLOC(VECTOR_PUSH(&state->frames, *id));
    return NULL;
}

struct error *symbolizer_intern(struct symbolizer *symbolizer, const struct frame *frame, uint32_t *id)
{
    struct module_state *state;

    if (frame->kind == FRAME_FILE && frame->after_call && !frame->call_is_guessed &&
        offset_check_is_needed(frame->module) && symbolizer->options.raw != RAW_ALWAYS) {
        TRY(state_of(symbolizer, frame->module, &state));
        TRY(offset_check_add_return(&state->offsets, frame->offset));
    }
    if (!symbolizer->recent)
        return intern(symbolizer, frame, id);

    struct recent_frame *recent =
        &symbolizer->recent[hash_word(frame->offset ^ frame->address << 16) % RECENT_FRAMES];
    if (recent->number && !memcmp(&recent->frame, frame, sizeof(*frame))) {
        *id = recent->number - 1;
        return NULL;
    }
    TRY(intern(symbolizer, frame, id));
    *recent = (struct recent_frame){*frame, *id + 1};
    return NULL;
}

struct error *symbolizer_intern_name(struct symbolizer *symbolizer, const char *name, enum frame_kind kind,
                                     uint32_t *id)
{
    TRY_ALLOC(name = interner_string(&symbolizer->strings, name));

    const struct named_frame wanted = {.frame.kind = kind, .is_named = true, .physical.name = name};
    struct named_frame *named = map_get(&symbolizer->bare_names, (uintptr_t)name);
    if (!named)
        TRY_ALLOC((named = arena_copy(&symbolizer->arena, &wanted, sizeof(wanted))) &&
                  map_put(&symbolizer->bare_names, (uintptr_t)name, named));
    return symbolizer_intern(symbolizer, &(struct frame){.kind = FRAME_NAMED, .offset = (uintptr_t)named},
                             id);
}

bool symbolizer_find(const struct symbolizer *symbolizer, const struct frame *frame, uint32_t *id)
{
    return interner_find(&symbolizer->frames, frame, sizeof(*frame), id);
}

struct error *symbolizer_restart(struct symbolizer *symbolizer)
{
    AUTO(symbolizer) struct symbolizer *old = malloc(sizeof(*old));

    TRY_ALLOC(old);
    *old = *symbolizer;
    *symbolizer =
        (struct symbolizer){.locator = old->locator, .kernel = old->kernel, .options = old->options};
    if ((symbolizer->recent = TAKE(old->recent)))
        memset(symbolizer->recent, 0, RECENT_FRAMES * sizeof(*symbolizer->recent));
    symbolizer->generation = old->generation + 1;
    MAP_FOR_EACH (slot, &old->modules) {
        const struct module *module = (const struct module *)slot->key;
        struct module_state *was = slot->value, *state;

        if (!was->symbols || (!module->object && module->path[0]))
            continue;
        TRY(state_of(symbolizer, module, &state));
        state->symbols = TAKE(was->symbols);
        state->offsets = was->offsets;
        was->offsets = (struct offset_check){0};
    }
    return NULL;
}

uint64_t symbolizer_generation(const struct symbolizer *symbolizer)
{
    return symbolizer->generation;
}

bool symbolizer_has_pending(const struct symbolizer *symbolizer, const struct module *module)
{
    const struct module_state *state = map_get(&symbolizer->modules, (uintptr_t)module);

    return state && state->frames.count &&
           !symbolizer->names.items[state->frames.items[state->frames.count - 1]];
}

struct error *symbolizer_forget(struct symbolizer *symbolizer, const struct module *module)
{
    struct module_state *state = map_get(&symbolizer->modules, (uintptr_t)module);
    const struct named_frame *named;

    if (!state)
        return NULL;
    VECTOR_FOR_EACH (id, &state->frames)
        TRY(symbolizer_name(symbolizer, *id, &named));
    state->frames.count = 0;
    module_symbols_free(TAKE(state->symbols));
    offset_check_deinit(&state->offsets);
    state->offsets = (struct offset_check){.locator = symbolizer->locator, .module = module};
    return NULL;
}
