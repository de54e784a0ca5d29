#include "support.h"

#include "sample/frame_text.h"

struct rig {
    struct symbolizer *symbolizer;
    struct frame_text_cache cache;
};

static const char *kernel_name(void *context, uint64_t address)
{
    static const char *const names[] = {"pipe_read+0x4/0x10", "guarded.part.0+0x8/0x10"};

    (void)context;
    return names[address];
}

static void rig_init(struct rig *rig)
{
    *rig = (struct rig){0};
    assert_ok(symbolizer_new(NULL, (struct kernel_namer){.name = kernel_name}, (struct naming_options){0},
                             &rig->symbolizer));
}

static void rig_deinit(struct rig *rig)
{
    frame_text_cache_deinit(&rig->cache);
    symbolizer_free(rig->symbolizer);
}

/* Prints the kernel's function number `leaf`, and then `caller` if that is not NULL. */
static void assert_prints(struct rig *rig, uint64_t leaf, const struct named_frame *caller, const char *lines)
{
    const struct frame frames[] = {{.kind = FRAME_KERNEL, .offset = leaf},
                                   {.kind = FRAME_NAMED, .offset = (uintptr_t)caller}};
    const struct frame_style style = {.indent = "", .cache = &rig->cache};
    const size_t count = caller ? 2 : 1;
    SCOPED(text) struct text text = {0};
    uint32_t ids[ARRAY_SIZE(frames)];

    for (size_t i = 0; i < count; i++)
        assert_ok(symbolizer_intern(rig->symbolizer, &frames[i], &ids[i]));
    assert_ok(frame_text_append_stack(&text, rig->symbolizer, (struct stack_part){ids, count, STACK_WHOLE},
                                      &style));
    assert_string_equal(text_string(&text), lines);
}

TEST(an_id_that_is_reused_after_a_restart_prints_its_new_frame)
{
    SCOPED(rig) struct rig rig;

    rig_init(&rig);
    assert_prints(&rig, 0, NULL, "pipe_read\n");
    assert_prints(&rig, 0, NULL, "pipe_read\n");
    assert_ok(symbolizer_restart(rig.symbolizer));
    assert_prints(&rig, 1, NULL, "guarded.part.0\n");
}

TEST(an_inlined_start_is_left_out_only_under_its_own_part)
{
    const struct named_frame caller = {.frame.kind = FRAME_FILE,
                                       .physical.name = "main",
                                       .inlined_count = 1,
                                       .inlined = &(struct symbol){.name = "guarded"}};
    static const char *const lines[] = {"pipe_read\nguarded (inlined)\nmain\n", "guarded.part.0\nmain\n"};

    for (uint64_t first = 0; first < 2; first++) {
        SCOPED(rig) struct rig rig;

        rig_init(&rig);
        for (uint64_t turn = first; turn < first + 3; turn++)
            assert_prints(&rig, turn % 2, &caller, lines[turn % 2]);
    }
}

TEST(generated_code_that_is_named_late_prints_that_name)
{
    struct named_frame caller = {.frame.kind = FRAME_ANONYMOUS, .physical.name = "[anon]"};
    SCOPED(rig) struct rig rig;

    rig_init(&rig);
    assert_prints(&rig, 0, &caller, "pipe_read\n[anon]\n");
    caller.physical.name = "compiled";
    assert_prints(&rig, 0, &caller, "pipe_read\ncompiled\n");
}

RUN_TESTS(T(an_id_that_is_reused_after_a_restart_prints_its_new_frame),
          T(an_inlined_start_is_left_out_only_under_its_own_part),
          T(generated_code_that_is_named_late_prints_that_name))
