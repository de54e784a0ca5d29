/*
 * What comes from a Python process's objects. The input serves as a trailer with their names, and as a line
 * table. python_walk_fuzz.c follows the pointers between the objects.
 */
#include "bpf/runtimes/python_lines.h"
#include "runtimes/python/runtime.h"
#include "runtimes/python/python_image.h"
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

/* Opened and studied once, since that takes a thousand times as long as the rest. */
static const struct module *interpreter(struct python_frames *python, uint64_t *loop_file_offset)
{
    static struct module module = {.path = "/usr/bin/python3", .name = "python3", .root = -1};
    static uint64_t file_offset;

    if (!module.object) {
        require_ok(object_open(module.path, &module.object));
        REQUIRE(object_file_offset(module.object, python_find_evaluator(module.object).parts[0].start,
                                   &file_offset));
        require_ok(python_frames_add_interpreter(python, &module));
    }
    *loop_file_offset = file_offset;
    return &module;
}

bool fuzz_python(struct bytes input)
{
    static struct python_frames python;
    struct stack stack = {.kernel_count = 1};
    uint64_t loop;
    const struct module *module = interpreter(&python, &loop);
    bool has_python_frame = false;

    walk_lines(input);
    REQUIRE(VECTOR_PUSH(&stack.frames, (struct frame){.kind = FRAME_KERNEL}));
    /* The size picks which native frames are the evaluation loop's. */
    for (size_t bits = input.size / 8 % 32 + 32; bits > 1; bits >>= 1)
        REQUIRE(VECTOR_PUSH(&stack.frames, (struct frame){.module = module, .offset = bits & 1 ? loop : 0}));
    require_ok(python_frames_merge(&python, input, MAX_FRAMES, &stack));
    REQUIRE(stack.frames.count <= stack.kernel_count + MAX_FRAMES &&
            stack.frames.items[0].kind == FRAME_KERNEL);
    VECTOR_FOR_EACH (frame, &stack.frames) {
        if (frame->kind == FRAME_NAMED) {
            touch(((const struct named_frame *)frame->offset)->physical.name);
            touch(((const struct named_frame *)frame->offset)->physical.file);
            has_python_frame = true;
        }
    }
    free(stack.frames.items);
    frame_names_deinit(&python.names);
    python.names = (struct frame_names){0};
    return has_python_frame;
}
