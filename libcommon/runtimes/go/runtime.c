/* Go: names from its own function table, which knows no C in the same file; and where a goroutine has its
 * labels. */
#include "runtimes/runtime.h"
#include "elf/tls.h"
#include "runtimes/go/image.h"
#include "runtimes/go/unwind.h"

static void *open_table(struct locator *locator, const struct module *module)
{
    return locator_open_table(locator, module, go_unwinder.open);
}

static void close_table(void *table)
{
    go_table_free(table);
}

static bool find_function(void *table, uint64_t elf_address, struct function *function)
{
    struct go_function found;

    if (!go_table_find(table, elf_address, &found))
        return false;
    *function = (struct function){.name = found.name, .start = found.start};
    return true;
}

static bool find_lines(void *table, uint64_t elf_address, bool with_lines __attribute__((unused)),
                       struct source_lines *lines)
{
    struct go_function function;
    struct go_place place;

    if (!go_table_find(table, elf_address, &function))
        return false;
    for (int depth = 0; depth < GO_MAX_INLINE_DEPTH; depth++, elf_address = place.call_site) {
        if (!go_table_place(table, &function, elf_address, &place) ||
            !VECTOR_PUSH(lines, (struct source_line){place.function, place.file, place.line}))
            return false;
        if (!place.is_inlined)
            return true;
    }
    return false;
}

/* Where runtime.g has its labels, up to and including each release. */
static const struct {
    uint32_t last_minor;
    uint32_t offset;
    bool is_map;
} releases[] = {
    {15, 0, false},  {16, 344, true},  {20, 360, true},  {22, 344, true},
    {23, 352, true}, {24, 352, false}, {25, 344, false}, {27, 352, false},
};

static void find_labels(const struct module *module, struct go_info *go, struct text *warnings)
{
    const struct go_version version = go_version_of(module->object);
    size_t i = 0;

    while (i < ARRAY_SIZE(releases) && version.minor > releases[i].last_minor)
        i++;
    if (i < ARRAY_SIZE(releases) && (go->labels_offset = releases[i].offset)) {
        go->labels_are_map = releases[i].is_map;
        return;
    }
    text_append(warnings, "no labels are read from ");
    text_append_escaped(warnings, module->name);
    text_append(warnings, ": it was built with ");
    text_append_escaped(warnings, *version.text ? version.text : "an unknown version of Go");
    text_printf(warnings, ", and only Go 1.%u to 1.%u are known\n", releases[0].last_minor + 1,
                releases[ARRAY_SIZE(releases) - 1].last_minor);
}

static struct error *detect(void *state, const struct module *module, struct runtime_info *file)
{
    const struct runtime_context *context = state;

    if (context->wants_labels && object_is_go(module->object))
        find_labels(module, &file->go, context->warnings);
    if (!object_is_program(module->object) && object_is_go(module->object))
        file->go.tls_slot = tls_own_offset_slot(module->object);
    return NULL;
}

/* The stacks of a program need nothing of this: BPF recognizes a Go thread by itself. */
static enum coverage attach(const struct runtime_info *file, uint64_t bias, struct runtime_info *process)
{
    if (file->go.tls_slot)
        process->go.tls_slot = file->go.tls_slot + bias;
    if (!file->go.labels_offset)
        return file->go.tls_slot ? COVERS_STACKS : COVERS_NOTHING;
    process->go.labels_offset = file->go.labels_offset;
    process->go.labels_are_map = file->go.labels_are_map;
    return COVERS_LABELS;
}

const struct runtime go_runtime = {
    .truncations = {{"Go stack switch", "the runtime was changing or moving stacks; a few are normal"}},
    .symbols = &(const struct symbol_source){open_table, close_table, find_function, find_lines},
    .unwinder = &go_unwinder,
    .detect = detect,
    .attach = attach,
};
