#include "formats/recording.h"

#include <errno.h>
#include <limits.h>

#include "base/file.h"
#include "base/memory.h"
#include "elf/search_path.h"
#include "process/special_mapping.h"

struct recorded_module {
    struct module module;
    struct identity identity;
};

void recording_deinit(struct recording *recording)
{
    MAP_FOR_EACH (slot, &recording->modules)
        object_free(((struct module *)slot->value)->object);
    map_deinit(&recording->modules);
    map_deinit(&recording->verbatim);
    interner_deinit(&recording->strings);
    interner_deinit(&recording->frame_keys);
    map_deinit(&recording->frames);
    text_deinit(&recording->key);
    free(recording->inlined.items);
    arena_deinit(&recording->arena);
    text_deinit(&recording->passed_through);
    label_set_deinit(&recording->labels);
    stack_deinit(&recording->stack);
}

struct error *recording_read_rest(FILE *file, struct text *text)
{
    char block[16384];

    for (size_t size; (size = fread(block, 1, sizeof(block), file));) {
        TRY(memory_check_growth(text->chars.count, text->chars.count + size));
        text_append_bytes(text, block, size);
    }
    if (ferror(file))
        return error_errno(errno, "cannot read it");
    TRY_ALLOC(!text->failed);
    return NULL;
}

static bool can_be_added(const struct sample_type *all, const struct sample_type *own)
{
    if (sample_type_is_weighted(all) != sample_type_is_weighted(own))
        return false;
    if (sample_type_is_weighted(all))
        return !strcmp(all->measure, own->measure) && !strcmp(all->unit, own->unit);
    return !strcmp(all->events, own->events) && (!all->period || own->period == all->period);
}

/* Reports print the words of a type as they are. */
static bool make_printable(struct recording *recording, const char **string)
{
    SCOPED(text) struct text escaped = {0};

    if (!*string)
        return true;
    text_append_escaped(&escaped, *string);
    return !escaped.failed && (*string = recording_string(recording, text_bytes(&escaped)));
}

struct error *recording_set_type(struct recording *recording, const struct sample_type *type)
{
    struct sample_type own = *type;

    TRY_ALLOC(make_printable(recording, &own.events) && make_printable(recording, &own.measure) &&
              make_printable(recording, &own.unit));
    if (!recording->type.events)
        recording->type = own;
    else if (!can_be_added(&recording->type, &own))
        return error_new("it measures something else than the input before it, or at another rate; give it "
                         "in a run of its own");
    return NULL;
}

void recording_cover(struct recording *recording, uint64_t start, uint64_t duration)
{
    recording->start = MIN(recording->start ?: start, start ?: recording->start);
    recording->end = MAX(recording->end, start + duration);
    recording->duration += duration;
}

struct time_span recording_covers(const struct recording *recording)
{
    if (!recording->timed.until)
        return (struct time_span){recording->start, recording->start + recording->duration};
    return recording->start ? (struct time_span){recording->start, recording->end} : recording->timed;
}

const char *recording_string(struct recording *recording, struct bytes bytes)
{
    uint32_t id;

    return interner_add(&recording->strings, bytes.size ? (const void *)bytes.data : "", bytes.size, &id)
               ? recording->strings.entries.items[id].bytes
               : NULL;
}

struct error *recording_split_title(struct recording *recording, struct symbol *symbol)
{
    if (!symbol->file)
        return NULL;

    const char *script = path_base_name(symbol->file);
    const size_t length = strlen(symbol->name), ending = strlen(" []") + strlen(script);
    const char *start = symbol->name + length - MIN(ending, length);

    if (length > ending && !strncmp(start, " [", 2) && !strncmp(start + 2, script, strlen(script)) &&
        path_ends_with(start, "]")) {
        symbol->script = script;
        TRY_ALLOC(symbol->name = recording_string(
                      recording, (struct bytes){(const uint8_t *)symbol->name, length - ending}));
    }
    return NULL;
}

/* This machine may have the very same file installed. The name is only a hint: the id decides. */
static struct object *find_installed_copy(const struct module *module)
{
    AUTO_FREE char *libc = search_loader_cache(-1, "libc.so.6", false);
    AUTO_FREE char *path =
        search_loader_cache(-1, module->name, false) ?: search_directories(-1, getenv("PATH"), module->name);

    /* The cache knows liblzma.so.5, and not the liblzma.so.5.4.1 that it leads to. */
    if (!path && libc) {
        libc[path_base_name(libc) - libc] = '\0';
        path = search_directories(-1, libc, module->name);
    }

    AUTO(object)
    struct object *object = module->special == SPECIAL_VDSO ? vdso_open()
                            : path                          ? object_try_open(-1, path)
                                                            : NULL;
    const struct identity identity = object ? object_identity(object) : (struct identity){0};
    return identity_matches(&identity, module->identity) ? TAKE(object) : NULL;
}

struct error *recording_module(struct recording *recording, struct bytes key, struct bytes path,
                               const struct module **module)
{
    char both[sizeof(struct identity_text) + sizeof("+0x0123456789abcdef") + PATH_MAX];
    uint64_t code_bias;

    snprintf(both, sizeof(both), "%.*s %.*s", (int)key.size, (const char *)key.data,
             (int)MIN(path.size, PATH_MAX - 1), (const char *)path.data);

    const char *name = interner_string(&recording->strings, both);
    TRY_ALLOC(name);
    if ((*module = map_get(&recording->modules, (uintptr_t)name)))
        return NULL;

    struct recorded_module *fresh = arena_alloc(&recording->arena, sizeof(*fresh));
    TRY_ALLOC(fresh && map_put(&recording->modules, (uintptr_t)name, fresh));
    raw_key_parse(key, &fresh->identity, &code_bias);
    name = strchrnul(name, ' ');
    name += *name != '\0';
    fresh->module = (struct module){.path = name,
                                    .name = path_base_name(name),
                                    .build_id = fresh->identity.gnu,
                                    .identity = &fresh->identity,
                                    .root = -1,
                                    .code_bias = code_bias};
    fresh->module.special = strcmp(name, "vdso") ? NOT_SPECIAL : SPECIAL_VDSO;
    fresh->module.object = find_installed_copy(&fresh->module);
    *module = &fresh->module;
    return NULL;
}

/*
 * A recording does not say which frames a signal interrupted. Such a frame seems to call the trampoline in
 * the C library. A program has true calls to outweigh it, but in a library of leaf functions it is all there
 * is.
 */
struct frame recorded_caller(const struct module *module, uint64_t offset, const struct module *callee)
{
    return (struct frame){.kind = FRAME_FILE,
                          .module = module,
                          .offset = offset + 1,
                          .after_call = true,
                          .call_is_guessed = callee != module && strstr(module->name, ".so")};
}

struct error *recording_push_raw(struct recording *recording, const struct module *module, uint64_t offset)
{
    struct frames *frames = &recording->stack.frames;
    struct frame frame = {.kind = FRAME_FILE, .module = module, .offset = offset};

    if (frames->count && frames->items[frames->count - 1].kind == FRAME_FILE)
        frame = recorded_caller(module, offset, frames->items[frames->count - 1].module);
    TRY_ALLOC(VECTOR_PUSH(frames, frame));
    return NULL;
}

struct error *recording_push_named(struct recording *recording, const struct named_frame *named)
{
    struct stack *stack = &recording->stack;

    stack->kernel_count += named->frame.kind == FRAME_KERNEL && stack->kernel_count == stack->frames.count;
    TRY_ALLOC(VECTOR_PUSH(&stack->frames, (struct frame){.kind = FRAME_NAMED, .offset = (uintptr_t)named}));
    return NULL;
}

struct error *recording_push_inlined(struct recording *recording, struct symbol symbol)
{
    TRY_ALLOC(recording->drops_inlined || VECTOR_PUSH(&recording->inlined, symbol));
    return NULL;
}

static void append_symbol_key(struct text *key, const struct symbol *symbol)
{
    const uint64_t words[] = {(uintptr_t)symbol->name, (uintptr_t)symbol->file, (uintptr_t)symbol->script,
                              symbol->line};

    text_append_bytes(key, words, sizeof(words));
}

struct error *recording_push_frame(struct recording *recording, const struct named_frame *named)
{
    const uint64_t words[] = {(uintptr_t)named->module_name, named->is_named, named->runtime,
                              named->has_offset, named->offset};
    const size_t inlined_count = recording->inlined.count;
    struct text *key = &recording->key;
    uint32_t id;

    text_clear(key);
    text_append_bytes(key, &named->frame, sizeof(named->frame));
    text_append_bytes(key, words, sizeof(words));
    append_symbol_key(key, &named->physical);
    VECTOR_FOR_EACH (symbol, &recording->inlined)
        append_symbol_key(key, symbol);
    recording->inlined.count = 0;
    TRY_ALLOC(!key->failed && interner_add(&recording->frame_keys, text_string(key), key->chars.count, &id));

    struct named_frame *kept = map_get(&recording->frames, id);
    if (!kept) {
        TRY_ALLOC(kept = arena_copy(&recording->arena, named, sizeof(*named)));
        if ((kept->inlined_count = inlined_count))
            TRY_ALLOC(kept->inlined = arena_copy(&recording->arena, recording->inlined.items,
                                                 inlined_count * sizeof(*kept->inlined)));
        TRY_ALLOC(map_put(&recording->frames, id, kept));
    }
    return recording_push_named(recording, kept);
}

struct error *recording_link_stack(struct recording *recording, struct waker waker)
{
    struct stack_link *link = stack_link_new(waker);

    TRY_ALLOC(link);
    link->stack = recording->stack;
    recording->stack = (struct stack){.chain = link};
    return NULL;
}

void recording_drop_stack(struct recording *recording)
{
    stack_drop_chain(&recording->stack);
    label_set_clear(&recording->labels);
    recording->inlined.count = 0;
    recording->stack = (struct stack){
        .frames = {.items = recording->stack.frames.items, .capacity = recording->stack.frames.capacity}};
}

struct error *recording_add_stack(struct recording *recording, const struct weight *weight,
                                  struct time_span span)
{
    struct sample sample = {
        .labels.set = &recording->labels, .stack = &recording->stack, .weight = *weight, .span = span};
    struct time_span *timed = &recording->timed;

    if (span.until)
        *timed = (struct time_span){MIN(timed->from ?: span.from, span.from), MAX(timed->until, span.until)};
    return recording->on_sample(recording->context, &sample);
}
