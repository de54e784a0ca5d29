/*
 * A V8's heap, and a stack of one of its threads. A small one is built here, in which Maglev's code has
 * called TurboFan's, and each has a function inlined. The input is a list of damage to it: each a 16-bit
 * offset, and a byte to put there.
 */
#include <sys/mman.h>

#include "runtimes/v8/v8.h"
#include "targets.h"

#define BASE UINT64_C(0x20000000)
#define SMI(number) ((uint64_t)(number) << 32)
#define OBJECT(type, ...) \
    object(memory, type, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

enum {
    SIZE = 0x4000,
    USED_SIZE = 0x1800,
    MAPS = 0x800, /* for each type, 2 bytes past the last */
    STACK = 0xa00,
    STACK_SIZE = 0x80,
    REGISTERS = 0xb00,
    CLOSURES = 0xc00,
    LEAF = 0x1040,
    CALLER = 0x1440,
    CODE_SIZE = 16,
};

enum type {
    ONE_BYTE = 8,
    CONS = 9,
    ARRAY = 128,
    SHARED = 132,
    SCRIPT = 136,
    SCOPE = 140,
    BYTECODE = 144,
    CODE = 148,
    STREAM = 152,
};

static const struct v8_release release = {.header_size = 32,
                                          .deopt_data = 8,
                                          .code_flags = 24,
                                          .code_size = 32,
                                          .bytecode_positions = 8,
                                          .begin_opcode = 3,
                                          .operand_counts = "3303311"};

static const struct v8_build build = {
    .release = &release,
    .constants = {[V8_SHARED_NAME] = 16,         [V8_SHARED_SCRIPT] = 24,
                  [V8_SHARED_FLAGS] = 32,        [V8_SCRIPT_SOURCE] = 8,
                  [V8_SCRIPT_NAME] = 16,         [V8_SCRIPT_LINE_ENDS] = 32,
                  [V8_SCOPE_FIRST_LOCAL] = 1,    [V8_STRING_LENGTH] = 12,
                  [V8_STRING_CHARACTERS] = 16,   [V8_CONS_FIRST] = 16,
                  [V8_CONS_SECOND] = 24,         [V8_THIN_ACTUAL] = 16,
                  [V8_SLICE_PARENT] = 16,        [V8_SLICE_OFFSET] = 24,
                  [V8_EXTERNAL_RESOURCE] = 16,   [V8_FIRST_NONSTRING_TYPE] = ARRAY,
                  [V8_SHARED_TYPE] = SHARED,     [V8_SCRIPT_TYPE] = SCRIPT,
                  [V8_SCOPE_TYPE] = SCOPE,       [V8_DEBUG_INFO_TYPE] = 1,
                  [V8_BYTECODE_TYPE] = BYTECODE, [V8_CODE_TYPE] = CODE,
                  [V8_BASELINE_KIND] = 10,       [V8_STREAM_TYPE] = STREAM,
                  [V8_SHARED_WRAPPER_TYPE] = 1},
};

struct memory {
    uint8_t *bytes;
    size_t used;
};

static uint64_t map_of(struct memory *memory, enum type type)
{
    const size_t offset = MAPS + 2 * (type == CONS ? 4 : type);

    memcpy(memory->bytes + offset, &(uint16_t){(uint16_t)type}, sizeof(uint16_t));
    return BASE + offset + 1;
}

static uint64_t object(struct memory *memory, enum type type, const uint64_t *fields, size_t size)
{
    const size_t start = memory->used;

    memcpy(memory->bytes + start, &(uint64_t){map_of(memory, type)}, V8_WORD);
    memcpy(memory->bytes + start + V8_WORD, fields, size);
    memory->used += V8_WORD + size;
    return BASE + start + 1;
}

static uint64_t bytes_of(struct memory *memory, enum type type, const char *bytes, size_t size)
{
    uint64_t fields[4] = {SMI(size)};

    memcpy(fields + 1, bytes, size);
    return object(memory, type, fields, sizeof(fields));
}

#define BYTES(type, text) bytes_of(memory, type, text, sizeof(text) - 1)

static void add_code(struct memory *memory, size_t start, uint64_t code, const char *bytes, size_t size)
{
    memcpy(memory->bytes + start - release.header_size, (uint64_t[]){map_of(memory, STREAM), code},
           2 * V8_WORD);
    memcpy(memory->bytes + start, bytes, size);
}

static void lay_out(struct memory *memory)
{
    const uint64_t name = OBJECT(CONS, SMI(2), BYTES(ONE_BYTE, "a"), BYTES(ONE_BYTE, "b"));
    const uint64_t script = OBJECT(SCRIPT, BYTES(ONE_BYTE, "1\r\n2\n3"), name, 0, 0, SMI(7));
    /* One entry, at offset 0, for character 3. */
    const uint64_t bytecode = OBJECT(BYTECODE, BYTES(ARRAY, "\x02\x10"));
    const uint64_t shared = OBJECT(SHARED, bytecode, OBJECT(SCOPE, SMI(1), name, 0, name), script, SMI(1));
    const uint64_t translation = BYTES(ARRAY, "\x03\x00\x04\x04"
                                              "\x00\x00\x00\x00"
                                              "\x05\x01"
                                              "\x01\x00\x00\x00");
    const uint64_t inlinings = BYTES(ARRAY, "\x08\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0");
    const uint64_t data = OBJECT(ARRAY, SMI(14), translation, SMI(1), OBJECT(ARRAY, SMI(1), shared | 2), 0, 0,
                                 SMI(5), shared, inlinings, SMI(12), 0, SMI(1), 0, 0, SMI(12));
    /* Character 3 of the inlined call from offset 0, and the same from 8. */
    const uint64_t positions = BYTES(ARRAY, "\x02\x90\x80\x80\x80\x10\x10\x00");
    const uint64_t stack = BASE + STACK, closure = 0x1001;

    add_code(memory, LEAF, OBJECT(CODE, data, positions, 12, CODE_SIZE), "\x90\x90\x90\xc9\xc3", 5);
    add_code(memory, CALLER, OBJECT(CODE, data, 0, 11, CODE_SIZE), "", 0);
    /* One safepoint, from offset 5 to the exit at 12. */
    memcpy(memory->bytes + CALLER + CODE_SIZE, "\x01\0\0\0\x91\0\0\0\0\0\0\0\0\0\0\0\x05\x01\x0d", 20);
    memcpy(memory->bytes + STACK,
           (uint64_t[]){closure, closure, stack + 48, BASE + CALLER + 5, closure, closure}, 6 * V8_WORD);
    memcpy(memory->bytes + REGISTERS,
           &(struct registers){
               {[REGISTER_PC] = BASE + LEAF + 1, [REGISTER_SP] = stack, [REGISTER_FP] = stack + 16}},
           sizeof(struct registers));
    memcpy(memory->bytes + CLOSURES, &(struct v8_closure){closure, {shared, script, 7, 1}},
           sizeof(struct v8_closure));
}

static bool step(void *process, struct cursor *cursor, struct runtime_frame *result)
{
    return v8_step(process, cursor, result);
}

bool fuzz_v8(struct bytes input)
{
    struct memory memory = {mmap((void *)BASE, SIZE, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
                            0};
    SCOPED(frame_names) struct frame_names names = {0};
    SCOPED(v8_cache) struct v8_cache known = {0};
    AUTO(decoder) struct decoder *decoder = NULL;
    AUTO(address_space) struct address_space *space = address_space_new();
    AUTO(unwind_cache) struct unwind_cache *cache = NULL;
    AUTO_VECTOR struct frames frames = {0};
    struct stack_copy copy = {.size = STACK_SIZE, .span_count = 1, .spans = {{BASE + STACK, STACK_SIZE}}};
    struct v8_build own_build = build;
    size_t functions = 0;
    enum stack_end end;

    REQUIRE(memory.bytes == (void *)BASE);
    lay_out(&memory);
    for (struct reader damage = reader_at(input, 0); reader_left(&damage) >= 3;) {
        const uint16_t offset = reader_u16(&damage);

        memory.bytes[offset % USED_SIZE] = reader_u8(&damage);
    }
    memcpy(&copy.registers, memory.bytes + REGISTERS, sizeof(copy.registers));
    require_ok(decoder_new(&decoder));
    require_ok(address_space_fill(space, &(struct mapping){.start = BASE + 0x1000, .end = BASE + SIZE}));
    require_ok(unwind_cache_new(NULL, runtime_unwinder, &cache));

    struct v8_process process = {.heap = {(uint32_t)getpid(), &own_build, &(uint32_t){V8_READ_BUDGET}},
                                 .time = 1,
                                 .closures = {memory.bytes + CLOSURES, sizeof(struct v8_closure)},
                                 .context =
                                     &(struct runtime_context){.wants_lines = true, .wants_inlines = true},
                                 .cache = &known,
                                 .names = &names,
                                 .decoder = decoder};
    require_ok(unwind(cache,
                      &(struct unwind_request){.copy = &copy,
                                               .stack_bytes = {memory.bytes + STACK, STACK_SIZE},
                                               .space = space,
                                               .time = 1,
                                               .max_frames = 16,
                                               .step_in_runtime = step,
                                               .runtimes = &process},
                      &frames, &end));
    VECTOR_FOR_EACH (frame, &frames) {
        const struct named_frame *named = frame->kind == FRAME_NAMED ? (const void *)frame->offset : NULL;

        for (size_t i = 0; named && i <= named->inlined_count; i++) {
            const struct symbol *symbol = i < named->inlined_count ? &named->inlined[i] : &named->physical;

            functions += !strcmp(symbol->name, "ab") && symbol->line == 2;
        }
    }
    munmap(memory.bytes, SIZE);
    return functions == 4;
}
