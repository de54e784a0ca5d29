#include "runtimes/python/runtime.h"

#include "base/file.h"
#include "runtimes/frame_names.h"
#include "runtimes/python/interpreter.h"

struct python {
    struct text *warnings;
    struct frame_names names;
    struct map evaluators; /* by module, for those that hold an interpreter */

    struct frames frames;     /* of the event in hand */
    VECTOR(size_t) call_ends; /* for each call of the evaluation loop, where its frames end among those */
    struct frames merged;
    struct text name, file;
};

static struct error *python_open(const struct runtime_context *context, void **state)
{
    struct python *python = *state = malloc(sizeof(*python));

    TRY_ALLOC(python);
    *python = (struct python){.warnings = context->warnings};
    return NULL;
}

static void python_close(void *state)
{
    AUTO_FREE struct python *python = state;

    frame_names_deinit(&python->names);
    map_deinit_with_values(&python->evaluators);
    free(python->frames.items);
    free(python->call_ends.items);
    free(python->merged.items);
    text_deinit(&python->name);
    text_deinit(&python->file);
}

static struct error *detect(void *state, const struct module *module, struct runtime_info *file)
{
    struct python *python = state;

    file->python = python_detect(module->object, module->name, python->warnings);
    if (!file->python.minor)
        return NULL;

    AUTO_FREE struct python_evaluator *evaluator = calloc(1, sizeof(*evaluator));
    TRY_ALLOC(evaluator && map_put(&python->evaluators, (uintptr_t)module, evaluator));
    evaluator = NULL;
    return NULL;
}

static enum coverage attach(const struct runtime_info *file, uint64_t bias, struct runtime_info *process)
{
    python_offsets_add(&process->python, &file->python, bias);
    return file->python.minor ? COVERS_STACKS : COVERS_NOTHING;
}

static void forget(void *state, const struct module *module)
{
    free(map_remove(&((struct python *)state)->evaluators, (uintptr_t)module));
}

static void append_utf8(struct text *text, uint32_t code_point)
{
    static const uint8_t first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    const size_t more = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
    uint8_t bytes[4] = {(uint8_t)(first_bits[more] | code_point >> 6 * more)};

    for (size_t i = 1; i <= more; i++)
        bytes[i] = 0x80 | (code_point >> 6 * (more - i) & 0x3f);
    text_append_bytes(text, bytes, more + 1);
}

static void decode_text(const struct chunk *chunk, struct bytes bytes, struct text *text)
{
    const size_t width = chunk->flags & CHUNK_FOUR_BYTES ? 4 : chunk->flags & CHUNK_TWO_BYTES ? 2 : 1;

    text_clear(text);
    for (struct reader reader = reader_at(bytes, 0); reader_left(&reader) >= width;) {
        const uint32_t code_point = (uint32_t)reader_unsigned(&reader, width);

        /* Python keeps a path's bytes that are not UTF-8 as these surrogates. */
        if (code_point >= 0xdc80 && code_point <= 0xdcff)
            text_append_bytes(text, &(uint8_t){(uint8_t)code_point}, 1);
        else
            append_utf8(text, code_point && code_point <= 0x10ffff ? code_point : 0xfffd);
    }
}

static struct error *add_frame(struct python *python, uint32_t line)
{
    const char *file = text_string(&python->file);
    const struct named_frame frame = {
        .runtime = RUNTIME_PYTHON,
        .physical = {.name = python->name.chars.count ? text_string(&python->name) : "[python]",
                     .file = line && *file ? file : NULL,
                     .line = line,
                     .script = *file ? path_base_name(file) : NULL},
    };
    const struct named_frame *named;

    TRY(frame_names_add(&python->names, &frame, &named));
    TRY_ALLOC(VECTOR_PUSH(&python->frames, frame_of_name(named)));
    return NULL;
}

static struct error *decode(struct python *python, struct bytes section, bool *is_cut)
{
    python->frames.count = python->call_ends.count = 0;
    text_clear(&python->name);
    text_clear(&python->file);
    for (struct reader reader = reader_at(section, 0); reader_left(&reader);) {
        struct chunk chunk;

        reader_copy(&reader, &chunk, sizeof(chunk));

        struct reader contents = reader_at(reader_take(&reader, chunk.size), 0);
        reader_align(&reader, sizeof(uint64_t));
        if (chunk.kind == CHUNK_PYTHON_NAME || chunk.kind == CHUNK_PYTHON_FILE)
            decode_text(&chunk, contents.bytes,
                        chunk.kind == CHUNK_PYTHON_NAME ? &python->name : &python->file);
        else if (chunk.kind == CHUNK_PYTHON_FRAME)
            TRY(add_frame(python, reader_u32(&contents)));
        else if (chunk.kind == CHUNK_PYTHON_CALLED)
            TRY_ALLOC(VECTOR_PUSH(&python->call_ends, python->frames.count));
        else
            *is_cut = true;
    }
    if (python->frames.count >
        (python->call_ends.count ? python->call_ends.items[python->call_ends.count - 1] : 0))
        TRY_ALLOC(VECTOR_PUSH(&python->call_ends, python->frames.count));
    return NULL;
}

static bool is_evaluating(const struct python *python, const struct frame *frame)
{
    struct python_evaluator *evaluator =
        frame->kind == FRAME_FILE ? map_get(&python->evaluators, (uintptr_t)frame->module) : NULL;

    return evaluator && python_is_evaluating(evaluator, frame);
}

/* Moves on to the end of the call numbered `call`. */
static void take_frames(struct python *python, size_t *taken, size_t call)
{
    while (*taken < python->call_ends.items[call])
        python->merged.items[python->merged.count++] = python->frames.items[(*taken)++];
}

/* Keeps the innermost `max_frames` of the user frames that result. A stack that has an interpreter's loop
 * without its frames is no longer whole. */
static struct error *merge(void *state, struct bytes section, uint32_t max_frames, struct stack *stack)
{
    struct python *python = state;
    const struct frames native = stack->frames;
    size_t evaluating = 0, taken = 0, call = 0;
    bool is_cut = false;

    TRY(decode(python, section, &is_cut));
    for (size_t i = stack->kernel_count; python->evaluators.count && i < native.count; i++)
        evaluating += is_evaluating(python, &native.items[i]);

    const size_t calls = python->call_ends.count;
    if (stack->user_end == STACK_WHOLE &&
        (is_cut || (evaluating && !python->frames.count) || evaluating > calls + 1))
        stack->user_end = section.size >= RUNTIME_CAPACITY ? STACK_PYTHON_CUT : STACK_PYTHON_UNREAD;
    if (!python->frames.count || native.count == stack->kernel_count)
        return NULL;

    /*
     * Calls are paired with native frames from the inside out. In two whole stacks, one too many on either
     * side is the innermost: the loop is being entered or left.
     */
    const bool are_whole = stack->user_end == STACK_WHOLE;
    bool skips_first = are_whole && evaluating == calls + 1;
    call = are_whole && evaluating && calls == evaluating + 1;

    python->merged.count = 0;
    TRY_ALLOC(VECTOR_RESERVE(&python->merged, native.count + python->frames.count));
    for (size_t i = 0; i < native.count; i++) {
        const bool is_loop = i >= stack->kernel_count && is_evaluating(python, &native.items[i]);

        if (is_loop && !skips_first && call < calls) {
            take_frames(python, &taken, call++);
            /* With -X perf, the loop is called through a generated trampoline that bears the same name. */
            i += i + 1 < native.count && native.items[i + 1].kind == FRAME_ANONYMOUS;
        } else {
            python->merged.items[python->merged.count++] = native.items[i];
        }
        skips_first &= !is_loop;
    }
    take_frames(python, &taken, calls - 1);
    stack->frames = python->merged;
    python->merged = native;
    if (stack->frames.count - stack->kernel_count > max_frames) {
        /* Beyond a cut, the stack is taken to be as deep again. */
        const size_t depth = (stack->frames.count - stack->kernel_count) * (is_cut ? 2 : 1);

        stack->needs.frames = (uint32_t)MAX(stack->needs.frames, depth);
        stack->frames.count = stack->kernel_count + max_frames;
        stack->user_end = STACK_DEPTH_LIMIT;
    }
    return NULL;
}

const struct runtime python_runtime = {
    .truncations = {{"Python frames", "they were more than the 32 KiB that an event holds"},
                    {"Python frames unread",
                     "the interpreter was running, but not all of its frames were found"}},
    .unwinder = &python_unwinder,
    .open = python_open,
    .close = python_close,
    .detect = detect,
    .attach = attach,
    .forget = forget,
    .merge = merge,
};
