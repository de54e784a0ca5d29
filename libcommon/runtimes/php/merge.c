/* Names the frames that BPF has read, and puts them among the native ones. */
#include "runtimes/php/php.h"

static enum code_origin origin_of(const char *path)
{
    if (!*path)
        return FROM_SYSTEM;
    return strstr(path, "/vendor/") || has_prefix(path, "/usr/share/php/") ? FROM_PACKAGE : FROM_APPLICATION;
}

/* The name of an anonymous class goes on after a NUL, with its place. That part is left out. */
static const char *title_of(struct php *php, enum php_frame_flags flags)
{
    const char *name = text_string(&php->name), *class = text_string(&php->class);

    if (!(flags & PHP_HAS_NAME))
        return "{main}";
    if (!*name || (flags & PHP_HAS_CLASS && !*class))
        return "[php]";
    if (!(flags & PHP_HAS_CLASS))
        return name;
    text_clear(&php->title);
    text_append(&php->title, class);
    text_append(&php->title, "::");
    text_append(&php->title, name);
    return text_string(&php->title);
}

static struct error *add_call(struct php *php, enum php_frame_flags flags, uint32_t line)
{
    const char *file = flags & PHP_IS_BUILT_IN ? "" : text_string(&php->file);
    const struct symbol function = interpreted_symbol(title_of(php, flags), file, line, origin_of(file));
    const struct named_frame *named, frame = {.runtime = RUNTIME_PHP, .physical = function};

    TRY(frame_names_add(&php->stack.names, &frame, &named));
    TRY_ALLOC(VECTOR_PUSH(&php->calls, (struct php_call){frame_of_name(named), flags}));

    /* Generators that delegate came in reverse, and are in the same call of the VM as the one that runs. */
    struct php_call *call = &php->calls.items[php->calls.count - 1];
    for (; flags & PHP_DELEGATES && call > php->calls.items && call[-1].flags & PHP_DELEGATES; call--) {
        const struct frame outer = call[-1].frame;

        call[-1].frame = call->frame;
        call->frame = outer;
    }
    return NULL;
}

static bool has_known_type(enum php_frame_flags flags)
{
    const uint8_t type = (uint8_t)flags;

    return type == PHP_IS_BUILT_IN || type == PHP_IS_COMPILED || type == PHP_IS_EVALUATED;
}

/* Returns the line at which the VM is, given its `opline`; or 0. */
static uint32_t innermost_line(const struct php_oplines *oplines, uint32_t saved_line, uint64_t opline)
{
    if (oplines->saved == opline)
        return saved_line;
    return oplines->in_register == opline ? (uint32_t)oplines->line_in_register : 0;
}

static struct error *decode(struct php *php, struct bytes section, uint64_t opline)
{
    struct reader chunks = reader_at(section, 0), contents;
    struct php_oplines oplines = {0};

    php->calls.count = 0;
    text_clear(&php->name);
    text_clear(&php->class);
    text_clear(&php->file);
    for (struct chunk chunk; chunk_next(&chunks, &chunk, &contents);) {
        struct text *text = chunk.kind == CHUNK_FRAME_NAME    ? &php->name
                            : chunk.kind == CHUNK_FRAME_CLASS ? &php->class
                            : chunk.kind == CHUNK_FRAME_FILE  ? &php->file
                                                              : NULL;
        if (text) {
            text_clear(text);
            text_append_bytes(text, contents.bytes.data, contents.bytes.size);
        } else if (chunk.kind == CHUNK_PHP_OPLINES) {
            reader_copy(&contents, &oplines, sizeof(oplines));
        } else if (chunk.kind == CHUNK_FRAME) {
            const uint32_t line = reader_u32(&contents);
            const enum php_frame_flags flags = reader_u32(&contents);

            if (!has_known_type(flags)) {
                php->stack.is_cut = true;
                break;
            }
            TRY(add_call(php, flags, php->calls.count ? line : innermost_line(&oplines, line, opline)));
        }
        php->stack.is_cut |= chunk.kind == CHUNK_MORE;
    }
    return NULL;
}

static bool is_fiber_bottom(const struct php_call *call)
{
    return (call->flags & (PHP_IS_BUILT_IN | PHP_HAS_NAME)) == PHP_IS_BUILT_IN;
}

static bool is_called_back_built_in(const struct php_call *call)
{
    return call->flags & PHP_IS_BUILT_IN && call->flags & PHP_CALLED_FROM_C;
}

/* Whether it is the outermost in a call of execute_ex(), of those before `end`. */
static bool begins_vm_call(const struct php_call *call, const struct php_call *end)
{
    return !(call->flags & PHP_IS_BUILT_IN) && call->flags & (PHP_CALLED_FROM_C | PHP_DELEGATES) &&
           !(call + 1 < end && call[1].flags & PHP_DELEGATES);
}

/* Returns the first that is outside the same call of execute_ex(). */
static struct php_call *past_vm_call(struct php_call *call, const struct php_call *end)
{
    while (call < end && !begins_vm_call(call++, end))
        continue;
    return call;
}

static bool is_in(const struct frame *frame, struct function_range function)
{
    return evaluator_has_frame(&(struct evaluator){.parts = {function}}, frame);
}

static bool is_calling_back(const struct php *php, const struct frame *frame)
{
    const struct php_engine *engine = php_engine_of(php, frame);

    return engine && is_in(frame, engine->zend_call_function);
}

/* zend_fiber_switch_context() changes the native stack in a callee, and the current frame later. */
static bool is_switching_fibers(const struct php *php, const struct stack *stack)
{
    for (size_t i = stack->kernel_count; i < MIN(stack->kernel_count + 2, stack->frames.count); i++) {
        const struct php_engine *engine = php_engine_of(php, &stack->frames.items[i]);

        if (engine && is_in(&stack->frames.items[i], engine->zend_fiber_switch_context))
            return true;
    }
    return false;
}

/* A built-in that C has called, as in array_map('trim'), goes under the zend_call_function() that did so.
 * This moves those into `stack`, and leaves zeros in their `frame`. */
static struct error *place_called_back(const struct php *php, struct php_call *call,
                                       const struct php_call *end, struct stack *stack)
{
    struct frames *frames = &stack->frames;

    for (size_t i = stack->kernel_count; i < frames->count && call < end; i++) {
        if (php_is_evaluating(php, &frames->items[i])) {
            call = past_vm_call(call, end);
            i += i + 1 < frames->count && is_calling_back(php, &frames->items[i + 1]);
        } else if (is_called_back_built_in(call) && is_calling_back(php, &frames->items[i])) {
            TRY_ALLOC(VECTOR_RESERVE(frames, frames->count + 1));
            memmove(&frames->items[i + 1], &frames->items[i], (frames->count++ - i) * sizeof(*frames->items));
            frames->items[i++] = call->frame;
            call++->frame = (struct frame){0};
        }
    }
    return NULL;
}

static size_t match_evaluator(void *php, const struct frame *frames, size_t count __attribute__((unused)))
{
    return php_is_evaluating(php, frames);
}

/* Merges the calls that ran on this native stack. */
static struct error *interleave(struct php *php, struct php_call *call, const struct php_call *end,
                                bool is_read, uint32_t max_frames, struct stack *stack)
{
    size_t evaluating = 0, vm_calls = 0;

    for (size_t i = stack->kernel_count; i < stack->frames.count; i++)
        evaluating += php_is_evaluating(php, &stack->frames.items[i]);
    for (const struct php_call *each = call; each < end; each++)
        vm_calls += begins_vm_call(each, end);

    /* A frame is current a little before execute_ex() gets it, and its variables are freed after it has
     * ceased to be. */
    if (stack->user_end == STACK_WHOLE && vm_calls == evaluating + 1 && call->flags & PHP_CALLED_FROM_C)
        call = past_vm_call(call, end);
    if (is_read && !php->stack.is_cut && call == end && evaluating == 1)
        return NULL;
    TRY(place_called_back(php, call, end, stack));
    for (; call < end; call++) {
        if (call->frame.offset)
            TRY_ALLOC(VECTOR_PUSH(&php->stack.frames, call->frame));
        if (begins_vm_call(call, end))
            TRY(interpreted_stack_end_call(&php->stack));
    }
    return interpreted_stack_merge(&php->stack, match_evaluator, php, max_frames, stack);
}

/* A fiber has a native stack of its own. The PHP frames that resumed it go beyond the root of that. */
struct error *php_merge(void *state, struct bytes section, uint32_t max_frames, struct stack *stack)
{
    struct php *php = state;
    const uint64_t opline = php->opline;
    size_t own = 0;

    php->opline = php->has_met_vm = 0;
    if ((!section.size && !php->engines.count) || stack->frames.count == stack->kernel_count)
        return NULL;
    interpreted_stack_begin(&php->stack, section);
    TRY_ALLOC(VECTOR_RESERVE(&php->calls, 1));
    php->stack.is_cut = is_switching_fibers(php, stack);
    TRY(decode(php, php->stack.is_cut ? (struct bytes){0} : section, opline));
    while (own < php->calls.count && !is_fiber_bottom(&php->calls.items[own]))
        own++;
    TRY(interleave(php, php->calls.items, php->calls.items + own, section.size, max_frames, stack));
    for (size_t i = own; i < php->calls.count; i++)
        if (!is_fiber_bottom(&php->calls.items[i]))
            TRY_ALLOC(VECTOR_PUSH(&stack->frames, php->calls.items[i].frame));
    interpreted_stack_limit_depth(&php->stack, max_frames, stack);
    return NULL;
}
