#include "formats/dictionary.h"

#include "base/protobuf.h"
#include "formats/pprof.h"
#include "runtimes/jit_runtime.h"
#include "runtimes/runtime.h"
#include "sample/frame_text.h"

#define REVERSED (UINT64_C(1) << 62) /* in the key of a frame in a waker's stack */

enum {
    ENTRY_OVERHEAD = 16,    /* tags, lengths and an id */
    MAPPING_OVERHEAD = 512, /* with its build ids */
};

void dictionary_deinit(struct dictionary *dictionary)
{
    interner_deinit(&dictionary->strings);
    interner_deinit(&dictionary->functions);
    interner_deinit(&dictionary->locations);
    free(dictionary->mappings.items);
    interner_deinit(&dictionary->mapping_keys);
    map_deinit(&dictionary->known_frames);
    text_deinit(&dictionary->scratch);
}

/* Returns the index of `bytes` in `table`. */
static uint32_t enter(struct dictionary *dictionary, struct interner *table, const void *bytes, size_t size)
{
    const size_t before = table->entries.count;
    uint32_t index = 0;

    dictionary->failed |= !interner_add(table, bytes, size, &index);
    if (table->entries.count > before)
        dictionary->size += size + ENTRY_OVERHEAD;
    return index;
}

static uint32_t enter_text(struct dictionary *dictionary, struct interner *table, const struct text *text)
{
    dictionary->failed |= text->failed;
    return enter(dictionary, table, text_string(text), text->chars.count);
}

uint32_t dictionary_string(struct dictionary *dictionary, const char *string)
{
    if (!dictionary->strings.entries.count)
        enter(dictionary, &dictionary->strings, "", 0);
    text_clear(&dictionary->scratch);
    text_append_escaped(&dictionary->scratch, string ?: "");
    return enter_text(dictionary, &dictionary->strings, &dictionary->scratch);
}

static void append_line(struct dictionary *dictionary, const struct symbol *symbol, struct text *location)
{
    SCOPED(text) struct text title = {0};
    struct dictionary_function function;

    function.name = dictionary_string(dictionary, symbol_title(symbol, &title));
    function.file = dictionary_string(dictionary, symbol->file);

    const struct dictionary_line line = {
        enter(dictionary, &dictionary->functions, &function, sizeof(function)) + 1, symbol->line};
    text_append_bytes(location, &line, sizeof(line));
}

static uint32_t mapping_for(struct dictionary *dictionary, const struct named_frame *named)
{
    const struct module *module = named->frame.kind == FRAME_KERNEL ? NULL : named->frame.module;
    struct dictionary_mapping mapping = {0};
    SCOPED(text) struct text text = {0};

    if (named->frame.kind == FRAME_KERNEL) {
        mapping.file = dictionary_string(dictionary, PPROF_KERNEL);
    } else if (module) {
        mapping.file = dictionary_string(dictionary, *module->path ? module->path : named->module_name);
        mapping.file_key = named->file_key;
        mapping.is_program = *module->path == '/' && !strstr(named->module_name, ".so");
    } else if (named->runtime) {
        text_printf(&text, "[%s]", frame_kind_name(named));
        mapping.file = dictionary_string(dictionary, text_string(&text));
    } else {
        return 0;
    }
    text_clear(&text);
    text_printf(&text, "%u %s", mapping.file, mapping.file_key ?: "");

    const uint32_t index = enter_text(dictionary, &dictionary->mapping_keys, &text);
    if (index == dictionary->mappings.count) {
        if (module)
            mapping.identity = named->identity ? *named->identity : module_identity(module);
        dictionary->failed |= !VECTOR_PUSH(&dictionary->mappings, mapping);
        dictionary->size += MAPPING_OVERHEAD;
    }
    return index + 1;
}

static const char *frame_type_of(const struct named_frame *named)
{
    if (named->frame.kind == FRAME_KERNEL)
        return "kernel";
    if (named->runtime && runtime_frame_type(named->runtime))
        return runtime_frame_type(named->runtime);
    if (named->jit_runtime)
        return jit_runtime_frame_type(named->jit_runtime);
    return named->frame.module ? runtime_frame_type(NO_RUNTIME) : NULL;
}

/* A kernel address would tell where the kernel lies. */
static uint32_t location_for(struct dictionary *dictionary, const struct named_frame *named, bool is_reversed)
{
    const struct dictionary_location head = {
        .frame_type = frame_type_of(named),
        .address = named->frame.kind == FRAME_KERNEL ? 0 : frame_lookup_offset(&named->frame),
        .mapping = mapping_for(dictionary, named),
        .line_count = (uint32_t)named->inlined_count + 1,
    };
    SCOPED(text) struct text location = {0};

    text_append_bytes(&location, &head, sizeof(head));
    for (size_t i = 0; i <= named->inlined_count; i++) {
        const size_t depth = is_reversed ? named->inlined_count - i : i;

        append_line(dictionary, depth < named->inlined_count ? &named->inlined[depth] : &named->physical,
                    &location);
    }
    return enter_text(dictionary, &dictionary->locations, &location) + 1;
}

static void list_mark(struct dictionary *dictionary, const char *mark, struct text *list)
{
    const struct named_frame named = {.frame.kind = FRAME_NAMED, .physical.name = mark};

    protobuf_put_varint(list, location_for(dictionary, &named, false));
}

static struct error *list_part(struct dictionary *dictionary, struct stack_part part, bool is_reversed,
                               struct text *list)
{
    if (part.end != STACK_WHOLE && is_reversed)
        list_mark(dictionary, stack_end_mark(part.end), list);
    for (size_t done = 0; done < part.count; done++) {
        const size_t i = is_reversed ? part.count - 1 - done : done;
        struct named_frame named;

        /* How many inlined frames it shows depends on its callee. */
        TRY(symbolizer_name_in_stack(dictionary->symbolizer, part.frames, i, &named));

        const uint64_t key =
            (uint64_t)named.inlined_count << 32 | part.frames[i] | (is_reversed ? REVERSED : 0);
        uintptr_t location = (uintptr_t)map_get(&dictionary->known_frames, key);
        if (!location) {
            location = location_for(dictionary, &named, is_reversed);
            TRY_ALLOC(map_put(&dictionary->known_frames, key, (void *)location));
        }
        protobuf_put_varint(list, location);
    }
    if (part.end != STACK_WHOLE && !is_reversed)
        list_mark(dictionary, stack_end_mark(part.end), list);
    return NULL;
}

struct error *dictionary_list_stack(struct dictionary *dictionary, const struct numbered_stack *stack,
                                    struct text *list)
{
    struct numbered_link links[MOST_LINKS];
    const size_t before = list->chars.count;
    size_t count = 0;

    FOR_EACH_LINK (link, stack)
        links[count++] = link;
    while (count--) {
        const struct numbered_stack *own = &links[count].stack;
        const char *waker = links[count].waker.name;

        if (waker)
            list_mark(dictionary, *waker ? waker : "[unnamed]", list);
        TRY(list_part(dictionary, waker ? own->user : own->kernel, waker, list));
        TRY(list_part(dictionary, waker ? own->kernel : own->user, waker, list));
        list_mark(dictionary, LINK_MARK, list);
    }
    TRY(list_part(dictionary, stack->kernel, false, list));
    TRY(list_part(dictionary, stack->user, false, list));
    /* pprof leaves a sample with no frames out of its graphs. */
    if (list->chars.count == before)
        list_mark(dictionary, PPROF_NO_FRAMES, list);
    TRY_ALLOC(!dictionary->failed && !list->failed);
    return NULL;
}

void dictionary_put_strings(const struct dictionary *dictionary, uint32_t field, struct text *message)
{
    VECTOR_FOR_EACH (string, &dictionary->strings.entries)
        protobuf_put_bytes(message, field, string->bytes, string->size);
}

void dictionary_put_lines(const struct dictionary_location *location, uint32_t field, struct text *message)
{
    SCOPED(text) struct text line = {0};

    for (uint32_t i = 0; i < location->line_count; i++) {
        protobuf_put_number(&line, LINE_FUNCTION, location->lines[i].function);
        protobuf_put_number(&line, LINE_NUMBER, location->lines[i].number);
        protobuf_put_message(message, field, &line);
    }
}

void dictionary_put_type(struct dictionary *dictionary, uint32_t field, const char *name, const char *unit,
                         struct text *message)
{
    SCOPED(text) struct text type = {0};

    protobuf_put_number(&type, VALUE_TYPE_NAME, dictionary_string(dictionary, name));
    protobuf_put_number(&type, VALUE_TYPE_UNIT, dictionary_string(dictionary, unit));
    protobuf_put_message(message, field, &type);
}
