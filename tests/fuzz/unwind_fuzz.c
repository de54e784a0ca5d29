/*
 * Unwinding, where the target chooses the code, its unwind data, the registers and the stack. The input is an
 * ELF file, and its last bytes serve again as the registers and the stack.
 */
#include "runtimes/runtime.h"
#include "targets.h"
#include "unwind/unwinder.h"

#define CODE_START UINT64_C(0x400000)
#define GENERATED_START UINT64_C(0x40000000)
#define STACK_START UINT64_C(0x7ffc00000000)

enum {
    STACK_WORDS = 96,
    MAX_FRAMES = 24,
};

/* Few numbers are addresses, so each is drawn from four bytes:
 * the first says near what, and the rest where. */
static uint64_t next_word(struct reader *reader)
{
    static const uint64_t bases[] = {0, CODE_START, STACK_START, GENERATED_START, -UINT64_C(4096), INT64_MAX};
    const uint64_t base = bases[reader_u8(reader) % ARRAY_SIZE(bases)];

    return base + reader_unsigned(reader, 3);
}

static void make_stack(struct bytes input, struct stack_copy *copy, uint64_t words[STACK_WORDS])
{
    struct go_stacks *go = &copy->runtimes.go;
    __u64 *const pointers[] = {&copy->top, &copy->limit, &go->system_sp, &go->goroutine,
                               &go->low,   &go->high,    &go->saved_sp,  &go->saved_pc};
    const size_t size = 4 * (ARRAY_SIZE(pointers) + REGISTER_COUNT + STACK_WORDS);
    struct reader reader = reader_at(input, input.size - MIN(input.size, size));

    *copy = (struct stack_copy){.size = STACK_WORDS * sizeof(*words),
                                .may_be_at_breakpoint = input.size % 2,
                                .span_count = 1,
                                .spans = {{STACK_START, STACK_WORDS * sizeof(*words)}}};
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = next_word(&reader);
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        copy->registers.value[i] = next_word(&reader);
    for (size_t i = 0; i < ARRAY_SIZE(pointers); i++)
        *pointers[i] = next_word(&reader);
}

bool fuzz_unwind(struct bytes input)
{
    SCOPED(subject) struct subject subject;
    AUTO(unwind_cache) struct unwind_cache *cache = NULL;
    AUTO(address_space) struct address_space *space = address_space_new();
    AUTO_VECTOR struct address_list addresses = {0};
    uint64_t words[STACK_WORDS];
    struct stack_copy copy;
    bool found_caller = false;

    if (!subject_init(&subject, input, FIXTURES "/input"))
        return false;
    require_ok(unwind_cache_new(subject.locator, runtime_unwinder, &cache));
    require_ok(address_space_fill(
        space,
        &(struct mapping){.start = CODE_START, .end = CODE_START + input.size, .module = &subject.module}));
    require_ok(address_space_fill(
        space, &(struct mapping){.start = GENERATED_START, .end = GENERATED_START + 0x10000}));
    make_stack(input, &copy, words);

    SCOPED(frame_setup_cache) struct frame_setup_cache setups = {0};
    pick_addresses(subject.module.object, &addresses);
    VECTOR_FOR_EACH (address, &addresses) {
        AUTO_VECTOR struct frames frames = {0};
        AUTO_VECTOR struct walk_rules steps = {0};
        const struct unwind_request request = {.copy = &copy,
                                               .stack_bytes = {(const uint8_t *)words, sizeof(words)},
                                               .space = space,
                                               .time = 1,
                                               .max_frames = MAX_FRAMES,
                                               .steps = &steps,
                                               .setups = &setups,
                                               .needs = &(struct stack_needs){0}};
        enum stack_end end;
        uint64_t file_offset;

        /* The first turn has the input's own registers. */
        require_ok(unwind(cache, &request, &frames, &end));
        REQUIRE(frames.count >= 1 && frames.count <= MAX_FRAMES && end < STACK_END_COUNT);
        found_caller |= frames.count > 1;
        object_file_offset(subject.module.object, *address, &file_offset);
        copy.registers.value[REGISTER_PC] = CODE_START + file_offset;
        copy.registers.value[REGISTER_SP] = STACK_START + *address % 16 * sizeof(*words);
    }
    return found_caller;
}
