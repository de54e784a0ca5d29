#include "runtimes/frame_names.h"

void frame_names_deinit(struct frame_names *names)
{
    interner_deinit(&names->strings);
    interner_deinit(&names->keys);
    free((void *)names->frames.items);
    free(names->key.items);
    free(names->symbols.items);
    arena_deinit(&names->arena);
    *names = (struct frame_names){0};
}

bool frame_names_are_many(const struct frame_names *names)
{
    return names->frames.count >= MAX_FRAME_NAMES / 4 || names->size >= MAX_FRAME_NAMES_SIZE / 4;
}

static bool is_full(const struct frame_names *names)
{
    return names->frames.count >= MAX_FRAME_NAMES || names->size >= MAX_FRAME_NAMES_SIZE;
}

/* Replaces a string, which may be NULL, with the set's copy. False for a new one if there is no room. */
static bool keep(struct frame_names *names, const char **string)
{
    uint32_t id;

    if (!*string)
        return true;

    const size_t length = strlen(*string);
    if (interner_find(&names->strings, *string, length, &id))
        return (*string = names->strings.entries.items[id].bytes);
    names->added_size += length;
    return !is_full(names) && (*string = interner_string(&names->strings, *string));
}

static bool add_to_key(struct frame_names *names, struct symbol symbol)
{
    return keep(names, &symbol.name) && keep(names, &symbol.file) && keep(names, &symbol.script) &&
           VECTOR_PUSH(&names->symbols, symbol) && VECTOR_PUSH(&names->key, (uintptr_t)symbol.name) &&
           VECTOR_PUSH(&names->key, (uintptr_t)symbol.file) &&
           VECTOR_PUSH(&names->key, (uintptr_t)symbol.script) &&
           VECTOR_PUSH(&names->key, (uint64_t)symbol.origin << 32 | symbol.line);
}

struct error *frame_names_add(struct frame_names *names, const struct named_frame *frame,
                              const struct named_frame **result)
{
    static const struct named_frame too_many = {.frame.kind = FRAME_NAMED, .physical.name = TOO_MANY_NAMES};
    const char *signature = frame->signature;
    uint32_t id;

    names->key.count = names->symbols.count = names->added_size = 0;

    bool has_key = keep(names, &signature) && VECTOR_PUSH(&names->key, (uintptr_t)signature) &&
                   VECTOR_PUSH(&names->key, frame->jit_runtime) &&
                   VECTOR_PUSH(&names->key, frame->frame.offset) && add_to_key(names, frame->physical);
    for (size_t i = 0; i < frame->inlined_count; i++)
        has_key = has_key && add_to_key(names, frame->inlined[i]);

    const size_t key_size = names->key.count * sizeof(*names->key.items);
    const bool is_known = has_key && interner_find(&names->keys, names->key.items, key_size, &id);
    if (is_known || is_full(names)) {
        *result = is_known ? names->frames.items[id] : &too_many;
        return NULL;
    }
    TRY_ALLOC(has_key && VECTOR_RESERVE(&names->frames, names->frames.count + 1));

    const bool is_named = *frame->physical.name != '[';
    struct named_frame named = {.frame = {.kind = FRAME_NAMED, .offset = frame->frame.offset},
                                .module_name = frame->jit_runtime && is_named ? "jit" : NULL,
                                .runtime = frame->runtime,
                                .jit_runtime = frame->jit_runtime,
                                .is_named = is_named,
                                .signature = signature,
                                .physical = names->symbols.items[0],
                                .inlined_count = frame->inlined_count};
    if (named.inlined_count)
        TRY_ALLOC(named.inlined = arena_copy(&names->arena, names->symbols.items + 1,
                                             named.inlined_count * sizeof(*named.inlined)));
    TRY_ALLOC((*result = arena_copy(&names->arena, &named, sizeof(named))) &&
              interner_add(&names->keys, names->key.items, key_size, &id));
    names->frames.items[names->frames.count++] = *result;
    names->size += names->added_size + key_size + named.inlined_count * sizeof(*named.inlined);
    return NULL;
}

struct error *frame_names_carry(const struct frame_names *names, struct map *moves, struct frame_names *fresh)
{
    VECTOR_FOR_EACH (frame, &names->frames) {
        const struct named_frame *copy = NULL;

        if (!map_get(moves, (uintptr_t)*frame))
            continue;
        TRY(frame_names_add(fresh, *frame, &copy));
        TRY_ALLOC(map_put(moves, (uintptr_t)*frame, (void *)copy));
    }
    return NULL;
}
