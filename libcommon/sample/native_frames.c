#include "sample/native_frames.h"

/* A recording may have only the name: that of a nameless frame, or of one that was made here. */
static struct error *intern_library(struct symbolizer *symbolizer, uint32_t leaf, uint32_t *id)
{
    SCOPED(text) struct text name = {0};
    const struct named_frame *named;

    TRY(symbolizer_name(symbolizer, leaf, &named));

    const bool is_kernel = named->frame.kind == FRAME_KERNEL;
    const char *function = named->physical.name, *offset = strstr(function, "+0x");
    if (is_kernel || named->module_name)
        text_printf(&name, "[%s]", is_kernel ? "kernel" : named->module_name);
    else if (*function == '[' && !has_prefix(function, "[0x"))
        text_printf(&name, "%.*s]", (int)(offset ? (size_t)(offset - function) : strcspn(function, "]")),
                    function);
    else
        text_append(&name, "[native]");
    TRY_ALLOC(!name.failed);
    return symbolizer_intern_name(symbolizer, text_string(&name), is_kernel ? FRAME_KERNEL : FRAME_NAMED, id);
}

struct error *drop_native_frames(struct symbolizer *symbolizer, struct numbered_stack *stack,
                                 struct frame_numbers *storage)
{
    struct stack_part *kernel = &stack->kernel, *user = &stack->user;
    const struct named_frame *named;

    TRY_ALLOC(VECTOR_RESERVE(storage, kernel->count + user->count + 1));
    storage->count = 0;
    if (kernel->count) {
        TRY(intern_library(symbolizer, kernel->frames[0], &storage->items[storage->count++]));
        *kernel = (struct stack_part){storage->items, 1, STACK_WHOLE};
    }
    for (size_t i = 0; i < user->count; i++) {
        TRY(symbolizer_name(symbolizer, user->frames[i], &named));
        if (named->runtime)
            storage->items[storage->count++] = user->frames[i];
        else if (!i && !kernel->count)
            TRY(intern_library(symbolizer, user->frames[0], &storage->items[storage->count++]));
    }
    user->frames = storage->items + kernel->count;
    user->count = storage->count - kernel->count;
    return NULL;
}
