#include "runtimes/frame_names.h"

void frame_names_deinit(struct frame_names *names)
{
    interner_deinit(&names->strings);
    interner_deinit(&names->keys);
    free((void *)names->frames.items);
    arena_deinit(&names->arena);
}

/* Returns NULL for a new string if there is no room. */
static const char *keep(struct frame_names *names, const char *string)
{
    uint32_t id;

    if (!string)
        return NULL;
    if (names->frames.count < MAX_FRAME_NAMES)
        return interner_string(&names->strings, string);
    return interner_find(&names->strings, string, strlen(string), &id)
               ? names->strings.entries.items[id].bytes
               : NULL;
}

struct error *frame_names_add(struct frame_names *names, const struct named_frame *frame,
                              const struct named_frame **result)
{
    static const struct named_frame too_many = {.frame.kind = FRAME_NAMED, .physical.name = TOO_MANY_NAMES};
    const struct symbol *symbol = &frame->physical;
    const struct symbol kept = {keep(names, symbol->name), keep(names, symbol->file), symbol->line,
                                keep(names, symbol->script)};
    const uintptr_t key[] = {(uintptr_t)kept.name, (uintptr_t)kept.file, kept.line, (uintptr_t)kept.script,
                             frame->jit_runtime};
    const bool is_kept = !kept.file == !symbol->file && !kept.script == !symbol->script;
    uint32_t id;

    *result = &too_many;
    if (is_kept && interner_find(&names->keys, key, sizeof(key), &id)) {
        *result = names->frames.items[id];
    } else if (names->frames.count < MAX_FRAME_NAMES) {
        const bool is_named = *symbol->name != '[';
        const struct named_frame named = {.frame.kind = FRAME_NAMED,
                                          .module_name = frame->jit_runtime && is_named ? "jit" : NULL,
                                          .runtime = frame->runtime,
                                          .jit_runtime = frame->jit_runtime,
                                          .is_named = is_named,
                                          .physical = kept};

        TRY_ALLOC(kept.name && is_kept && VECTOR_RESERVE(&names->frames, names->frames.count + 1));
        TRY_ALLOC((*result = arena_copy(&names->arena, &named, sizeof(named))) &&
                  interner_add(&names->keys, key, sizeof(key), &id));
        names->frames.items[names->frames.count++] = *result;
    }
    return NULL;
}
