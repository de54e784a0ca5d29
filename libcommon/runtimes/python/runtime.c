#include "runtimes/python/runtime.h"

#include "labels/trailer.h"
#include "runtimes/python/interpreter.h"

struct python {
    struct runtime_context context;
    struct map evaluators; /* by module, for those that hold an interpreter */
    struct interpreted_stack stack;
    struct text name, file;
};

static struct error *python_open(const struct runtime_context *context, void **state)
{
    struct python *python = *state = malloc(sizeof(*python));

    TRY_ALLOC(python);
    *python = (struct python){.context = *context, .stack.runtime = RUNTIME_PYTHON};
    return NULL;
}

static void python_close(void *state)
{
    AUTO_FREE struct python *python = state;

    interpreted_stack_deinit(&python->stack);
    map_deinit_with_values(&python->evaluators);
    text_deinit(&python->name);
    text_deinit(&python->file);
}

static struct error *detect(void *state, const struct module *module, struct runtime_info *file)
{
    struct python *python = state;

    file->python = python_detect(module->object, module->name, python->context.warnings);
    if (!python->context.wants_thread_names)
        file->python.names = (struct python_name_offsets){0};
    if (!file->python.minor)
        return NULL;

    AUTO_FREE struct evaluator *evaluator = calloc(1, sizeof(*evaluator));
    TRY_ALLOC(evaluator && map_put(&python->evaluators, (uintptr_t)module, evaluator));
    evaluator = NULL;
    return NULL;
}

static enum coverage attach(const struct runtime_info *file, uint64_t bias, struct runtime_info *process)
{
    python_offsets_add(&process->python, &file->python, bias);
    return file->python.names.modules ? COVERS_LABELS : file->python.minor ? COVERS_STACKS : COVERS_NOTHING;
}

static void forget(void *state, const struct module *module)
{
    free(map_remove(&((struct python *)state)->evaluators, (uintptr_t)module));
}

/* What is in a bin directory is taken for the script that a package installs to start itself. */
static enum code_origin origin_of(const char *path)
{
    if (strstr(path, "-packages/") || strstr(path, "/bin/"))
        return FROM_PACKAGE;
    return !*path || has_prefix(path, "<frozen ") || strstr(path, "/lib/python3") ||
                   strstr(path, "/lib64/python3")
               ? FROM_SYSTEM
               : FROM_APPLICATION;
}

static struct error *add_frame(struct python *python, uint32_t line, enum code_origin origin)
{
    const char *file = text_string(&python->file);
    const char *name = python->name.chars.count ? text_string(&python->name) : "[python]";

    return interpreted_stack_add(&python->stack, interpreted_symbol(name, file, line, origin));
}

static struct error *decode(struct python *python, struct bytes section)
{
    struct reader chunks = reader_at(section, 0), contents;
    enum code_origin origin = origin_of("");

    interpreted_stack_begin(&python->stack, section);
    text_clear(&python->name);
    text_clear(&python->file);
    for (struct chunk chunk; chunk_next(&chunks, &chunk, &contents);) {
        if (chunk.kind == CHUNK_FRAME_NAME) {
            chunk_decode_text(chunk.flags, contents.bytes, &python->name);
        } else if (chunk.kind == CHUNK_FRAME_FILE) {
            chunk_decode_text(chunk.flags, contents.bytes, &python->file);
            origin = origin_of(text_string(&python->file));
        } else if (chunk.kind == CHUNK_FRAME) {
            TRY(add_frame(python, reader_u32(&contents), origin));
        } else if (chunk.kind == CHUNK_EVALUATOR_CALL) {
            TRY(interpreted_stack_end_call(&python->stack));
        } else {
            python->stack.is_cut = true;
        }
    }
    return NULL;
}

static size_t match_evaluator(void *context, const struct frame *frames, size_t count)
{
    const struct python *python = context;
    struct evaluator *evaluator =
        frames->kind == FRAME_FILE ? map_get(&python->evaluators, (uintptr_t)frames->module) : NULL;

    if (!evaluator || !python_is_evaluating(evaluator, frames))
        return 0;
    /* With -X perf, the loop is called through a generated trampoline that bears the same name. */
    return count > 1 && frames[1].kind == FRAME_ANONYMOUS ? 2 : 1;
}

static struct error *merge(void *state, struct bytes section, uint32_t max_frames, struct stack *stack)
{
    struct python *python = state;

    if (!section.size && !python->evaluators.count)
        return NULL;
    TRY(decode(python, section));
    return interpreted_stack_merge(&python->stack, match_evaluator, python, max_frames, stack);
}

static const struct wait_rule wait_rules[] = {
    {HELD_UP, .functions = PATTERNS("take_gil")},
    {HELD_UP, PATTERNS("*result"), .script = "_base.py"},
    {HELD_UP, PATTERNS("*put"), .script = "queue.py"},
    {HELD_UP, PATTERNS("*communicate"), .script = "subprocess.py"},
    {HELD_UP, PATTERNS("*acquire"), .script = "threading.py"},
    {IDLE, PATTERNS("*select"), .script = "selectors.py"},
    {IDLE, PATTERNS("*get"), .script = "queue.py"},
    {IDLE, PATTERNS("Condition.wait", "Event.wait", "wait"), .script = "threading.py"},
    {IDLE, PATTERNS("*accept"), .script = "socket.py"},
    {IDLE, PATTERNS("_worker"), "thread.py",
     .is_innermost = true}, /* of concurrent.futures, which waits in C */
    {0},
};

static struct frame_names *names_of(void *state)
{
    return &((struct python *)state)->stack.names;
}

const struct runtime python_runtime = {
    .name = "python",
    .frame_type = "cpython",
    .program = "python",
    .own_files = {"libpython"},
    .sources = {"*.py", "<frozen *>", "<string>"},
    .wait_rules = wait_rules,
    .truncations = INTERPRETED_TRUNCATIONS("Python"),
    .unwinder = &python_unwinder,
    .open = python_open,
    .close = python_close,
    .names = names_of,
    .detect = detect,
    .attach = attach,
    .forget = forget,
    .merge = merge,
};
