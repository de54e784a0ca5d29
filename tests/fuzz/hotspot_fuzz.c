/*
 * A JVM's memory, and a stack of one of its threads. A small one is built here, with a compiled method that
 * an interpreted one has called, and a thread with a name. The input is a list of damage to it: each a 16-bit
 * offset, and a byte to put there.
 */
#include <sys/mman.h>

#include "runtimes/hotspot/jvm.h"
#include "runtimes/hotspot/threads.h"
#include "targets.h"

/* Where each thing is. Every member is a word, and most lie at eight times their number. */
enum {
    BASE = 0x20000000,
    SIZE = 0x10000,
    SEGMENT_SHIFT = 10,

    HEAPS = BASE + 0x400,
    HEAP = BASE + 0x600,
    SEGMENT_MAP = BASE + 0x800,
    QUEUE = BASE + 0x900,
    TEXTS = BASE + 0xa00,
    METHOD = BASE + 0xc00,
    CONST_METHOD = BASE + 0xe00,
    POOL = BASE + 0x1000,
    SYMBOL = BASE + 0x1400,
    PC_DESCS = BASE + 0x1600,
    SCOPES = BASE + 0x1700,
    METADATA = BASE + 0x1780,
    STACK = BASE + 0x1800,
    STACK_SIZE = 0x200,
    REGISTERS = BASE + 0x1a00,
    CODE = BASE + 0x2000,
    NMETHOD = CODE + 8,
    INTERPRETER = CODE + 0x400 + 8,
    CODELET = INTERPRETER + 0x200,
    CODE_END = CODE + 0x800,

    VM_FLAGS = CODE_END,
    HANDLE = CODE_END + 0x10,
    OBJECT = CODE_END + 0x40, /* which is the Thread and its name at once */
    BYTES = CODE_END + 0x80,
    FIELDS = CODE_END + 0xc0,
    THREAD = CODE_END + 0x100, /* and its list, its OSThread and its class */
    FIELD_NAMES = CODE_END + 0x500,
    END = CODE_END + 0x800,
    TID = 7,
};

static void put(uint64_t address, uint64_t word)
{
    memcpy((void *)address, &word, sizeof(word));
}

static void lay_out(struct vm_structs *vm)
{
    *vm = (struct vm_structs){.pid = (uint32_t)getpid(), .reads_left = VM_READ_BUDGET, .major_version = 17};
    for (enum vm_field field = 0; field <= NMETHOD_METADATA; field++)
        vm->fields[field] = (struct vm_member){.offset = 8ULL * field, .size = 8};
    for (enum vm_field field = CONST_POOL; field <= CONST_SIGNATURE_INDEX; field++)
        vm->fields[field].offset -= 8ULL * CONST_POOL;
    for (enum vm_field field = THREAD_LIST; field < VM_FIELD_COUNT; field++)
        vm->fields[field] = (struct vm_member){.offset = 8ULL * field, .size = 8};
    vm->fields[THREAD_NEXT].size = vm->fields[KLASS_FIELDS].size = 0;
    vm->fields[THREAD_LIST].offset += BASE;
    vm->fields[THREAD_COUNT].offset += BASE;
    vm->fields[STRING_KLASS].offset += BASE;
    vm->fields[THREAD_KLASS].offset += BASE;
    vm->fields[CALL_STUB_RETURN].offset += BASE;
    vm->fields[INTERPRETER_CODE].offset += BASE;
    vm->fields[CODE_HEAPS].offset += BASE;
    vm->fields[BLOCK_USED].offset = vm->fields[PC_DESC_PC].offset = vm->fields[HEAP_MEMORY].offset = 0;
    vm->fields[PC_DESC_SCOPE].offset = vm->fields[SIZEOF_HEAP_BLOCK].offset = 8;
    vm->fields[SIZEOF_PC_DESC].offset = 16;
    vm->fields[SIZEOF_CONST_METHOD].offset = 40;
    vm->fields[SIZEOF_POOL].offset = 0x200;
}

static void build(const struct vm_structs *vm)
{
    static const char texts[] = "nmethod\0Interpreter\0invoke return entry points";
    static const char fields[][8] = {"name", "eetop", "value", "coder"};
    const uint64_t frame = STACK + 0x80;
    /* clang-format off */
    const struct {
        uint64_t base;
        enum vm_field field;
        uint64_t value;
    } members[] = {
        {0, CODE_HEAPS, HEAPS}, {HEAPS, ARRAY_LENGTH, 1}, {HEAPS, ARRAY_DATA, HEAPS},
        {HEAP, SPACE_LOW, CODE}, {HEAP, SPACE_HIGH, CODE_END}, {HEAP, HEAP_SEGMENT_SHIFT, SEGMENT_SHIFT},
        {HEAP + vm_offset(vm, HEAP_SEGMENT_MAP), SPACE_LOW, SEGMENT_MAP},
        {0, INTERPRETER_CODE, QUEUE}, {QUEUE, QUEUE_BUFFER, CODELET}, {QUEUE, QUEUE_END, 0x100},
        {CODELET, CODELET_SIZE, 0x100}, {CODELET, CODELET_DESCRIPTION, TEXTS + 20},
        {INTERPRETER - 8, BLOCK_USED, 1}, {INTERPRETER, BLOB_NAME, TEXTS + 8}, {INTERPRETER, BLOB_SIZE, 0x300},
        {INTERPRETER, BLOB_CODE, CODELET},
        {NMETHOD - 8, BLOCK_USED, 1}, {NMETHOD, BLOB_NAME, TEXTS}, {NMETHOD, BLOB_SIZE, 0x300},
        {NMETHOD, BLOB_CODE, NMETHOD + 0x200}, {NMETHOD, BLOB_FRAME_SIZE, 4}, {NMETHOD, NMETHOD_METHOD, METHOD},
        {NMETHOD, NMETHOD_STUBS, NMETHOD + 0x2f0}, {NMETHOD, NMETHOD_PC_DESCS, PC_DESCS},
        {NMETHOD, NMETHOD_DEPENDENCIES, PC_DESCS + 32}, {NMETHOD, NMETHOD_SCOPES, SCOPES},
        {NMETHOD, NMETHOD_METADATA, METADATA},
        {PC_DESCS, PC_DESC_PC, 8}, {PC_DESCS, PC_DESC_SCOPE, 4}, {PC_DESCS + 16, PC_DESC_PC, 64},
        {PC_DESCS + 16, PC_DESC_SCOPE, 4},
        {METHOD, METHOD_CONST, CONST_METHOD}, {CONST_METHOD, CONST_POOL, POOL}, {CONST_METHOD, CONST_FLAGS, 1},
        {CONST_METHOD, CONST_CODE_SIZE, 8}, {CONST_METHOD, CONST_NAME_INDEX, 1},
        {CONST_METHOD, CONST_SIGNATURE_INDEX, 1},
        {POOL, POOL_HOLDER, POOL}, {POOL, POOL_LENGTH, 6}, {POOL, POOL_FILE_INDEX, 1}, {POOL, KLASS_NAME, SYMBOL},
        {SYMBOL, SYMBOL_LENGTH, 3}, {SYMBOL, SYMBOL_BODY, 0x622f61},
        {0, THREAD_LIST, THREAD}, {0, THREAD_COUNT, 1}, {0, STRING_KLASS, THREAD}, {0, THREAD_KLASS, THREAD},
        {THREAD, THREAD_LIST_ITEMS, HANDLE + 8}, {THREAD, THREAD_OBJECT, HANDLE}, {THREAD, THREAD_OS_THREAD, THREAD},
        {THREAD, OS_THREAD_ID, TID}, {THREAD, KLASS_POOL, POOL}, {THREAD, KLASS_FIELD_STREAM, FIELDS},
        {THREAD, KLASS_LAYOUT, 0xffffffffc0180800},
    };
    const uint64_t words[][2] = {
        {HEAPS, HEAP}, {POOL + 0x208, SYMBOL}, {METADATA, METHOD}, {CONST_METHOD + 48, 0x0202ff03},
        {SCOPES, 0x02010101010000}, /* two scopes, of three bytes each from the second byte on */
        {STACK + 16, frame}, {STACK + 24, CODELET + 0x80},
        {frame - 8, frame + 16}, {frame - 24, METHOD}, {frame - 64, CONST_METHOD + 41},
        {REGISTERS + 8 * REGISTER_PC, NMETHOD + 0x208}, {REGISTERS + 8 * REGISTER_SP, STACK},
        {HANDLE, OBJECT}, {HANDLE + 8, THREAD}, {FIELDS, 4ULL << 32},
        {OBJECT + 8, THREAD}, {OBJECT + 16, OBJECT}, {OBJECT + 24, THREAD}, {OBJECT + 32, BYTES}, {OBJECT + 40, 1},
        {BYTES + 8, THREAD}, {BYTES + 16, 4}, {BYTES + 24, 0x620061},
    };
    /* clang-format on */

    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        put(members[i].base + vm_offset(vm, members[i].field), members[i].value);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        put(words[i][0], words[i][1]);
    memcpy((void *)TEXTS, texts, sizeof(texts));
    for (uint64_t i = 0; i < ARRAY_SIZE(fields); i++) {
        const uint64_t symbol = FIELD_NAMES + 16 * i;

        put(FIELDS + 6 + 5 * i, (2 + i) | (16 + 8 * i) << 16); /* its name's index, and its offset */
        put(POOL + 0x210 + 8 * i, symbol);
        put(symbol + vm_offset(vm, SYMBOL_LENGTH), strlen(fields[i]));
        memcpy((void *)(symbol + vm_offset(vm, SYMBOL_BODY)), fields[i], sizeof(fields[i]));
    }
}

static bool names_thread(struct vm_structs *vm)
{
    const uint8_t flags = *(const uint8_t *)VM_FLAGS;
    SCOPED(java_threads) struct java_threads threads = {0};
    SCOPED(text) struct text name = {0};

    vm->reads_left = VM_READ_BUDGET;
    vm->flags = (struct vm_flags){.has_compressed_oops = flags & 1,
                                  .has_compressed_klasses = flags & 2,
                                  .has_compact_headers = flags & 4,
                                  .has_generational_zgc = flags & 8};
    if (flags & 16)
        vm->fields[KLASS_FIELDS] = vm->fields[KLASS_FIELD_STREAM];
    REQUIRE(map_put(&threads.inner_tids, TID, (void *)TID));
    require_ok(java_threads_name(&threads, vm, -1,
                                 &(struct event_header){.time = 1, .tid = TID, .thread_name = "ab"}, &name));
    return !strcmp(text_string(&name), "ab");
}

static bool step(void *jvm, struct cursor *cursor, struct runtime_frame *result)
{
    *result = jvm_step(jvm, cursor);
    return true;
}

bool fuzz_hotspot(struct bytes input)
{
    uint8_t *memory = mmap((void *)BASE, SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    SCOPED(frame_names) struct frame_names names = {0};
    SCOPED(jvm)
    struct jvm jvm = {.context = &(struct runtime_context){.wants_lines = true, .wants_inlines = true},
                      .names = &names,
                      .time = clock_now()};
    AUTO(address_space) struct address_space *space = address_space_new();
    AUTO(unwind_cache) struct unwind_cache *cache = NULL;
    AUTO_VECTOR struct frames frames = {0};
    struct stack_copy copy = {.size = STACK_SIZE, .span_count = 1, .spans = {{STACK, STACK_SIZE}}};
    size_t functions = 0;
    enum stack_end end;

    REQUIRE(memory == (void *)BASE);
    lay_out(&jvm.vm);
    build(&jvm.vm);
    for (struct reader damage = reader_at(input, 0); reader_left(&damage) >= 3;) {
        const uint16_t offset = reader_u16(&damage);

        memory[offset % (END - BASE)] = reader_u8(&damage);
    }
    memcpy(&copy.registers, (void *)REGISTERS, sizeof(copy.registers));
    require_ok(address_space_fill(space, &(struct mapping){.start = CODE, .end = CODE_END}));
    require_ok(unwind_cache_new(NULL, runtime_unwinder, &cache));
    require_ok(unwind(cache,
                      &(struct unwind_request){.copy = &copy,
                                               .stack_bytes = {(const uint8_t *)STACK, STACK_SIZE},
                                               .space = space,
                                               .time = 1,
                                               .max_frames = 16,
                                               .step_in_runtime = step,
                                               .runtimes = &jvm},
                      &frames, &end));
    VECTOR_FOR_EACH (frame, &frames) {
        const struct named_frame *named = frame->kind == FRAME_NAMED ? (const void *)frame->offset : NULL;

        if (named)
            jvm_is_same_function(named, "La/b;::b");
        for (size_t i = 0; named && i <= named->inlined_count; i++)
            functions +=
                !strcmp((i < named->inlined_count ? named->inlined[i] : named->physical).name, "a.b.a.b");
    }

    const bool is_understood = names_thread(&jvm.vm) && functions == 3;
    munmap(memory, SIZE);
    return is_understood;
}
