/*
 * What comes from an interpreter's objects. The input serves as a trailer with their names, and as one of
 * Python's line tables. python_walk_fuzz.c follows the pointers between Python's objects.
 */
#include <glob.h>

#include "bpf/runtimes/python_lines.h"
#include "runtimes/php/interpreter.h"
#include "runtimes/python/interpreter.h"
#include "runtimes/python/runtime.h"
#include "runtimes/ruby/interpreter.h"
#include "symbols/symbolizer.h"
#include "targets.h"

enum {
    MAX_FRAMES = 12,
};

static void walk_lines(struct bytes table)
{
    for (uint32_t minor = 9; minor <= 11; minor++) {
        struct line_walk walk = {.minor = minor, .target = (uint32_t)table.size, .line = 1};
        size_t used = 0;

        while (used < table.size && !line_walk_step(&walk, table.data[used++]))
            continue;
        line_walk_result(&walk, used == table.size);
    }
}

/* Opened once, since that takes a thousand times as long as the rest. */
struct interpreter {
    const struct runtime *runtime;
    const char *pattern;                                /* for the path of its file */
    uint64_t (*find_loop)(const struct module *module); /* returns an ELF address */
    struct module module;
    struct text warnings;
    uint64_t loop_file_offset;
    void *state;
};

static void open_interpreter(struct interpreter *interpreter)
{
    struct module *module = &interpreter->module;
    glob_t found;

    REQUIRE(!glob(interpreter->pattern, 0, NULL, &found));
    *module = (struct module){.path = interpreter->pattern, .name = interpreter->runtime->name, .root = -1};
    require_ok(object_open(found.gl_pathv[0], &module->object));
    globfree(&found);
    REQUIRE(
        object_file_offset(module->object, interpreter->find_loop(module), &interpreter->loop_file_offset));
    require_ok(interpreter->runtime->open(&(struct runtime_context){.warnings = &interpreter->warnings},
                                          &interpreter->state));
    require_ok(interpreter->runtime->detect(interpreter->state, module, &(struct runtime_info){0}));
}

/* Returns whether the stack has gained a frame of the interpreter's. */
static bool merge(struct interpreter *interpreter, struct bytes input)
{
    struct stack stack = {.kernel_count = 1};
    bool has_named_frame = false;

    if (!interpreter->state)
        open_interpreter(interpreter);
    REQUIRE(VECTOR_PUSH(&stack.frames, (struct frame){.kind = FRAME_KERNEL}));
    /* The size picks which native frames are the evaluation loop's. */
    for (size_t bits = input.size / 8 % 32 + 32; bits > 1; bits >>= 1)
        REQUIRE(VECTOR_PUSH(&stack.frames,
                            (struct frame){.module = &interpreter->module,
                                           .offset = bits & 1 ? interpreter->loop_file_offset : 0}));
    require_ok(interpreter->runtime->merge(interpreter->state, input, MAX_FRAMES, &stack));
    REQUIRE(stack.frames.count <= stack.kernel_count + MAX_FRAMES &&
            stack.frames.items[0].kind == FRAME_KERNEL);
    VECTOR_FOR_EACH (frame, &stack.frames) {
        if (frame->kind == FRAME_NAMED) {
            touch(((const struct named_frame *)frame->offset)->physical.name);
            touch(((const struct named_frame *)frame->offset)->physical.file);
            touch(((const struct named_frame *)frame->offset)->physical.script);
            has_named_frame = true;
        }
    }
    free(stack.frames.items);
    return has_named_frame;
}

static uint64_t find_python_loop(const struct module *module)
{
    return python_evaluator_find(&(struct evaluator){0}, module->object)->parts[0].start;
}

bool fuzz_python(struct bytes input)
{
    static struct interpreter python = {
        .runtime = &python_runtime, .pattern = "/usr/bin/python3", .find_loop = find_python_loop};

    walk_lines(input);
    return merge(&python, input);
}

static uint64_t find_php_loop(const struct module *module)
{
    struct elf_symbol evaluator;

    REQUIRE(php_find_evaluator(module->object, &evaluator));
    return evaluator.value;
}

bool fuzz_php(struct bytes input)
{
    static struct interpreter php = {
        .runtime = &php_runtime, .pattern = "/usr/bin/php", .find_loop = find_php_loop};

    return merge(&php, input);
}

static uint64_t find_ruby_loop(const struct module *module)
{
    SCOPED(text) struct text warnings = {0};
    struct ruby_loop loop = {0};

    REQUIRE(ruby_detect(module, &(struct ruby_info){0}, &loop, &warnings));
    return loop.entry.parts[0].start;
}

bool fuzz_ruby(struct bytes input)
{
    static struct interpreter ruby = {
        .runtime = &ruby_runtime, .pattern = "/usr/lib/*/libruby-*.so.*", .find_loop = find_ruby_loop};

    return ARCH_HAS_LINK_REGISTER || merge(&ruby, input); /* Ruby is not read on arm64 */
}
