#include "support.h"

#include "runtimes/python/runtime.h"
#include "symbols/symbolizer.h"

#define PYTHON "/usr/bin/python3"

static void add_chunk(struct text *trailer, uint16_t kind, uint16_t flags, const void *bytes, size_t size)
{
    text_append_bytes(trailer, &(struct chunk){kind, flags, (uint32_t)size}, sizeof(struct chunk));
    text_append_bytes(trailer, bytes, size);
    text_append_bytes(trailer, &(uint64_t){0}, -size % sizeof(uint64_t));
}

static void add_word(struct text *trailer, uint16_t kind, uint64_t word)
{
    add_chunk(trailer, kind, 0, &word, sizeof(word));
}

static const struct symbol *symbol_of(const struct frame *frame)
{
    return &((const struct named_frame *)(uintptr_t)frame->offset)->physical;
}

static void *open_python(struct runtimes *runtimes)
{
    static struct text warnings;

    assert_ok(runtimes_init(runtimes, 1U << RUNTIME_PYTHON, (struct runtime_context){.warnings = &warnings}));
    return runtimes->items[0].state;
}

static uint64_t evaluator_file_offset(void)
{
    AUTO(pipe)
    FILE *objdump = oracle("objdump -F --disassemble=_PyEval_EvalFrameDefault " PYTHON
                           " | sed -n 's/.*Default.*File Offset: \\(.*\\)):$/\\1/p'");
    char line[32];

    assert_non_null(fgets(line, sizeof(line), objdump));
    return strtoull(line, NULL, 16);
}

/*
 * Stacks are written from the inside out, a letter to a frame. In `native`, E is the evaluation loop, G is
 * generated, and anything else is other code. In `interpreted`, | ends a call of the loop and + says that
 * frames are missing.
 */
static enum stack_end check_merge(const char *native, enum stack_end end, const char *interpreted,
                                  uint32_t max_frames, const char *expected)
{
    static uint64_t evaluator;
    SCOPED(runtimes) struct runtimes runtimes = {0};
    void *python = open_python(&runtimes);
    SCOPED(text) struct text trailer = {0};
    const struct module module = module_for(PYTHON);
    struct stack stack = {.user_end = end};
    char merged[32] = "";

    evaluator = evaluator ?: evaluator_file_offset();
    assert_ok(python_runtime.detect(python, &module, &(struct runtime_info){0}));
    for (; *native; native++) {
        const struct frame frame = {&module,
                                    *native == 'E' ? evaluator : 0,
                                    (uint64_t)*native,
                                    *native == 'G' ? FRAME_ANONYMOUS : FRAME_FILE,
                                    0,
                                    0};

        assert_true(VECTOR_PUSH(&stack.frames, frame));
    }
    for (; *interpreted; interpreted++) {
        add_chunk(&trailer, CHUNK_FRAME_NAME, 0, interpreted, 1);
        add_word(&trailer,
                 *interpreted == '|'   ? CHUNK_EVALUATOR_CALL
                 : *interpreted == '+' ? CHUNK_MORE
                                       : CHUNK_FRAME,
                 0);
    }
    assert_ok(python_runtime.merge(python, text_bytes(&trailer), max_frames, &stack));
    for (size_t i = 0; i < stack.frames.count; i++) {
        const struct frame *frame = &stack.frames.items[i];

        merged[i] = (char)(frame->kind == FRAME_NAMED ? *symbol_of(frame)->name : (char)frame->address);
    }
    assert_string_equal(merged, expected);
    free(stack.frames.items);
    object_free(module.object);
    return stack.user_end;
}

TEST(each_call_of_the_loop_gives_way_to_its_frames)
{
    assert_int_equal(check_merge("1E2E3", STACK_WHOLE, "ab|c|", 99, "1ab2c3"), STACK_WHOLE);
}

TEST(a_loop_that_has_no_frame_yet_takes_none_of_its_caller)
{
    check_merge("E1E2", STACK_WHOLE, "ab|", 99, "E1ab2");
}

TEST(a_frame_whose_loop_has_not_begun_goes_with_its_caller)
{
    check_merge("1E2E3", STACK_WHOLE, "a|b|c|", 99, "1ab2c3");
}

TEST(frames_beyond_a_truncated_native_stack_are_kept)
{
    assert_int_equal(check_merge("1E2", STACK_SIZE_LIMIT, "a|b|c|", 99, "1a2bc"), STACK_SIZE_LIMIT);
}

TEST(missing_python_frames_leave_their_loops_and_mark_the_stack)
{
    assert_int_equal(check_merge("E1E2", STACK_WHOLE, "ab+", 99, "ab1E2"), STACK_PYTHON_UNREAD);
}

TEST(a_stack_that_lacks_its_python_frames_is_not_whole)
{
    assert_int_equal(check_merge("1E2", STACK_WHOLE, "", 99, "1E2"), STACK_PYTHON_UNREAD);
    assert_int_equal(check_merge("E1E2E3", STACK_WHOLE, "a|", 99, "a1E2E3"), STACK_PYTHON_UNREAD);
    assert_int_equal(check_merge("12", STACK_WHOLE, "", 99, "12"), STACK_WHOLE);
}

TEST(a_generated_trampoline_goes_with_the_loop_that_it_called)
{
    assert_int_equal(check_merge("GEG1EG2G", STACK_WHOLE, "a|b|", 99, "Ga1b2G"), STACK_WHOLE);
}

TEST(the_depth_limit_counts_both_kinds)
{
    assert_int_equal(check_merge("1E2", STACK_WHOLE, "abc|", 5, "1abc2"), STACK_WHOLE);
    assert_int_equal(check_merge("1E2", STACK_WHOLE, "abc|", 3, "1ab"), STACK_DEPTH_LIMIT);
}

TEST(text_of_each_width_becomes_utf8_and_a_trailer_may_end_anywhere)
{
    SCOPED(runtimes) struct runtimes runtimes = {0};
    void *python = open_python(&runtimes);
    SCOPED(text) struct text trailer = {0}, title = {0};
    struct stack stack = {0};

    add_chunk(&trailer, CHUNK_FRAME_NAME, 0, "\xe9", 1);
    add_chunk(&trailer, CHUNK_FRAME_FILE, CHUNK_TWO_BYTES, (uint16_t[]){'/', 0x7801, 0xdcff}, 6);
    add_word(&trailer, CHUNK_FRAME, 7);
    add_chunk(&trailer, CHUNK_FRAME_NAME, CHUNK_FOUR_BYTES, (uint32_t[]){0x1f40d, 0, 0x110000}, 12);
    add_word(&trailer, CHUNK_FRAME, 0);
    for (size_t size = 0; size <= trailer.chars.count; size++) {
        stack.frames.count = 0;
        assert_true(VECTOR_PUSH(&stack.frames, (struct frame){.kind = FRAME_UNKNOWN}));
        assert_ok(python_runtime.merge(python, (struct bytes){text_bytes(&trailer).data, size}, 99, &stack));
    }
    assert_int_equal(stack.frames.count, 3);
    assert_string_equal(symbol_title(symbol_of(&stack.frames.items[1]), &title), "é [码\xff]");
    assert_int_equal(symbol_of(&stack.frames.items[1])->line, 7);
    assert_string_equal(symbol_title(symbol_of(&stack.frames.items[2]), &title), "🐍\ufffd\ufffd [码\xff]");
    free(stack.frames.items);
}

RUN_TESTS(T(a_stack_that_lacks_its_python_frames_is_not_whole),
          T(a_generated_trampoline_goes_with_the_loop_that_it_called),
          T(each_call_of_the_loop_gives_way_to_its_frames),
          T(a_loop_that_has_no_frame_yet_takes_none_of_its_caller),
          T(a_frame_whose_loop_has_not_begun_goes_with_its_caller),
          T(frames_beyond_a_truncated_native_stack_are_kept),
          T(missing_python_frames_leave_their_loops_and_mark_the_stack), T(the_depth_limit_counts_both_kinds),
          T(text_of_each_width_becomes_utf8_and_a_trailer_may_end_anywhere))
