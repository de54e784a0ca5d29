#include "formats/recording.h"

#include <limits.h>

#include "base/file.h"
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
    arena_deinit(&recording->arena);
    text_deinit(&recording->passed_through);
    label_set_deinit(&recording->labels);
    free(recording->stack.frames.items);
}

static const char *intern(struct recording *recording, struct bytes bytes)
{
    uint32_t id;

    return interner_add(&recording->strings, bytes.size ? (const void *)bytes.data : "", bytes.size, &id)
               ? recording->strings.entries.items[id].bytes
               : NULL;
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
    TRY_ALLOC(VECTOR_PUSH(&recording->stack.frames,
                          (struct frame){.kind = FRAME_NAMED, .offset = (uintptr_t)named}));
    return NULL;
}

struct error *recording_push_text(struct recording *recording, struct bytes text)
{
    const char *name = intern(recording, text);
    struct named_frame *named = map_get(&recording->verbatim, (uintptr_t)name);

    TRY_ALLOC(name);
    if (!named) {
        TRY_ALLOC((named = arena_alloc(&recording->arena, sizeof(*named))) &&
                  map_put(&recording->verbatim, (uintptr_t)name, named));
        *named = (struct named_frame){
            .frame.kind = FRAME_NAMED, .is_named = *name != '[', .is_verbatim = true, .physical.name = name};
    }
    return recording_push_named(recording, named);
}

void recording_drop_stack(struct recording *recording)
{
    label_set_clear(&recording->labels);
    recording->stack = (struct stack){
        .frames = {.items = recording->stack.frames.items, .capacity = recording->stack.frames.capacity}};
}

struct error *recording_finish_stack(struct recording *recording, const struct weight *weight)
{
    struct sample sample = {.labels.set = &recording->labels, .stack = &recording->stack, .weight = *weight};
    struct error *error = recording->on_sample(recording->context, &sample);

    recording_drop_stack(recording);
    return error;
}
