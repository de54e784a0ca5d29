#include "sample/slice.h"

#include "elf/identity.h"

/* A copy is looked up by its bytes, so each is built in zeroed memory, member by member. */
struct copier {
    struct slice *slice;
    struct symbolizer *source;
    struct map modules; /* to their copies */
    VECTOR(struct symbol) inlined;
    bool has_failed;
};

static void copier_deinit(struct copier *copier)
{
    map_deinit(&copier->modules);
    free(copier->inlined.items);
}

static const void *copy_bytes(struct copier *copier, const void *bytes, size_t size)
{
    struct interner *copies = &copier->slice->copies;
    uint32_t id;

    if (interner_add(copies, bytes, size, &id))
        return copies->entries.items[id].bytes;
    copier->has_failed = true;
    return NULL;
}

static const char *copy_string(struct copier *copier, const char *string)
{
    return string ? copy_bytes(copier, string, strlen(string)) : NULL;
}

static const struct identity *copy_identity(struct copier *copier, const struct identity *identity)
{
    struct identity copy;

    memset(&copy, 0, sizeof(copy));
    copy.gnu.size = identity->gnu.size;
    memcpy(copy.gnu.bytes, identity->gnu.bytes, copy.gnu.size);
    memcpy(copy.go, identity->go, strlen(identity->go) + 1);
    if ((copy.has_hash = identity->has_hash))
        memcpy(copy.hash, identity->hash, sizeof(copy.hash));
    return copy_bytes(copier, &copy, sizeof(copy));
}

static const struct module *copy_module(struct copier *copier, const struct module *module)
{
    const struct module *known = map_get(&copier->modules, (uintptr_t)module);
    struct module copy;

    if (known)
        return known;

    const struct identity identity = module_identity(module);
    memset(&copy, 0, sizeof(copy));
    copy.path = copy_string(copier, module->path);
    copy.name = copy_string(copier, module->name);
    copy.identity = copy_identity(copier, &identity);
    copy.root = -1;
    copy.special = module->special;
    copy.fault = module_fault(module);
    known = copy_bytes(copier, &copy, sizeof(copy));
    copier->has_failed |= known && !map_put(&copier->modules, (uintptr_t)module, (void *)known);
    return known;
}

static void copy_symbol(struct copier *copier, const struct symbol *symbol, struct symbol *copy)
{
    memset(copy, 0, sizeof(*copy));
    copy->name = copy_string(copier, symbol->name);
    copy->file = copy_string(copier, symbol->file);
    copy->line = symbol->line;
    copy->script = copy_string(copier, symbol->script);
    copy->origin = symbol->origin;
}

static struct error *copy_frame(void *context, uint32_t id, uint32_t *new_id)
{
    struct copier *copier = context;
    const struct named_frame *named;
    struct named_frame copy;

    TRY(symbolizer_name(copier->source, id, &named));
    TRY_ALLOC(VECTOR_RESERVE(&copier->inlined, named->inlined_count));
    memset(&copy, 0, sizeof(copy));
    copy.frame = named->frame;
    copy.frame.module = named->frame.module ? copy_module(copier, named->frame.module) : NULL;
    copy.module_name = copy_string(copier, named->module_name);
    copy.file_key = copy_string(copier, named->file_key);
    copy.identity = named->identity ? copy_identity(copier, named->identity) : NULL;
    copy.is_named = named->is_named;
    copy.runtime = named->runtime;
    copy.jit_runtime = named->jit_runtime;
    copy.lacks_perf_map = named->lacks_perf_map;
    copy.signature = copy_string(copier, named->signature);
    copy.has_offset = named->has_offset;
    copy.offset = named->offset;
    copy_symbol(copier, &named->physical, &copy.physical);
    for (size_t i = 0; i < named->inlined_count; i++)
        copy_symbol(copier, &named->inlined[i], &copier->inlined.items[i]);
    if ((copy.inlined_count = named->inlined_count))
        copy.inlined = copy_bytes(copier, copier->inlined.items, copy.inlined_count * sizeof(*copy.inlined));

    const struct frame frame = {.kind = FRAME_NAMED,
                                .offset = (uintptr_t)copy_bytes(copier, &copy, sizeof(copy))};
    TRY_ALLOC(!copier->has_failed);
    return symbolizer_intern(copier->slice->symbolizer, &frame, new_id);
}

struct error *slice_add(struct slice *slice, const struct aggregate *aggregate, struct symbolizer *symbolizer,
                        uint64_t since)
{
    SCOPED(copier) struct copier copier = {.slice = slice, .source = symbolizer};

    if (!slice->symbolizer)
        TRY(symbolizer_new(NULL, (struct kernel_namer){0}, (struct naming_options){0}, &slice->symbolizer));
    if (!slice->aggregate)
        TRY(aggregate_new(&(struct aggregate_options){.max_rows = SIZE_MAX, .max_ticks = SIZE_MAX},
                          slice->symbolizer, &slice->aggregate));
    return aggregate_merge(slice->aggregate, aggregate, since, copy_frame, &copier);
}

void slice_deinit(struct slice *slice)
{
    aggregate_free(slice->aggregate);
    symbolizer_free(slice->symbolizer);
    interner_deinit(&slice->copies);
}
