/*
 * What comes from a Python process's objects. The input serves as a trailer with their names, and as a line
 * table. python_walk_fuzz.c follows the pointers between the objects.
 */
#include "bpf/runtimes/python_lines.h"
#include "runtimes/python/interpreter.h"
#include "runtimes/python/runtime.h"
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
static const struct module *interpreter(void **python, uint64_t *loop_file_offset)
{
    static struct module module = {.path = "/usr/bin/python3", .name = "python3", .root = -1};
    static struct text warnings;
    static uint64_t file_offset;

    if (!module.object) {
        require_ok(object_open(module.path, &module.object));
        REQUIRE(object_file_offset(
            module.object,
            python_evaluator_find(&(struct python_evaluator){0}, module.object)->parts[0].start,
            &file_offset));
        require_ok(python_runtime.open(&(struct runtime_context){.warnings = &warnings}, python));
        require_ok(python_runtime.detect(*python, &module, &(struct runtime_info){0}));
    }
    *loop_file_offset = file_offset;
    return &module;
}

bool fuzz_python(struct bytes input)
{
    static void *python;
    struct stack stack = {.kernel_count = 1};
    uint64_t loop;
    const struct module *module = interpreter(&python, &loop);
    bool has_python_frame = false;

    walk_lines(input);
    REQUIRE(VECTOR_PUSH(&stack.frames, (struct frame){.kind = FRAME_KERNEL}));
    /* The size picks which native frames are the evaluation loop's. */
    for (size_t bits = input.size / 8 % 32 + 32; bits > 1; bits >>= 1)
        REQUIRE(VECTOR_PUSH(&stack.frames, (struct frame){.module = module, .offset = bits & 1 ? loop : 0}));
    require_ok(python_runtime.merge(python, input, MAX_FRAMES, &stack));
    REQUIRE(stack.frames.count <= stack.kernel_count + MAX_FRAMES &&
            stack.frames.items[0].kind == FRAME_KERNEL);
    VECTOR_FOR_EACH (frame, &stack.frames) {
        if (frame->kind == FRAME_NAMED) {
            touch(((const struct named_frame *)frame->offset)->physical.name);
            touch(((const struct named_frame *)frame->offset)->physical.file);
            touch(((const struct named_frame *)frame->offset)->physical.script);
            has_python_frame = true;
        }
    }
    free(stack.frames.items);
    return has_python_frame;
}
