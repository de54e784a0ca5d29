/* CRuby: puts the frames that BPF has read in the places of the native frames that were running them. */
#include "runtimes/interpreted_stack.h"
#include "runtimes/ruby/interpreter.h"

#define COLLECTOR "(garbage collection)"

/* A text in the section in hand. */
struct slot {
    struct bytes bytes;
    bool is_singleton;
};

struct ruby {
    struct runtime_context context;
    struct map loops;     /* by module, for those that hold an interpreter */
    struct map functions; /* by module, the `struct function_ranges` of those that C methods were sought in */
    struct interpreted_stack stack;
    VECTOR(uint32_t) c_functions; /* for each of its frames; 0 unless that is a C method */
    struct slot slots[RUBY_TEXT_KINDS][RUBY_SLOTS + 1];
    struct text name, file;
};

static struct error *ruby_open(const struct runtime_context *context, void **state)
{
    struct ruby *ruby = *state = calloc(1, sizeof(*ruby));

    TRY_ALLOC(ruby);
    ruby->context = *context;
    ruby->stack.runtime = RUNTIME_RUBY;
    return NULL;
}

static void free_ranges(struct function_ranges *ranges)
{
    if (ranges)
        free(ranges->items);
    free(ranges);
}

static void ruby_close(void *state)
{
    AUTO_FREE struct ruby *ruby = state;

    map_deinit_with_values(&ruby->loops);
    MAP_FOR_EACH (entry, &ruby->functions)
        free_ranges(entry->value);
    map_deinit(&ruby->functions);
    interpreted_stack_deinit(&ruby->stack);
    free(ruby->c_functions.items);
    text_deinit(&ruby->name);
    text_deinit(&ruby->file);
}

static struct error *detect(void *state, const struct module *module, struct runtime_info *file)
{
    struct ruby *ruby = state;
    AUTO_FREE struct ruby_loop *loop = calloc(1, sizeof(*loop));

    TRY_ALLOC(loop);
    file->ruby.is_musl = object_uses_musl(module->object);
    if (ARCH_HAS_LINK_REGISTER || !ruby_detect(module, &file->ruby, loop, ruby->context.warnings))
        return NULL;
    if (!ruby->context.wants_thread_names)
        file->ruby.offsets.thread_name = 0;
    TRY_ALLOC(map_put(&ruby->loops, (uintptr_t)module, loop));
    loop = NULL;
    return NULL;
}

static enum coverage attach(const struct runtime_info *file, uint64_t bias, struct runtime_info *process)
{
    struct ruby_info *ruby = &process->ruby;
    const bool is_musl = ruby->is_musl || file->ruby.is_musl;

    if (file->ruby.context.model) {
        *ruby = file->ruby;
        ruby->context.slot += bias;
        ruby->symbols += ruby->symbols ? bias : 0;
        ruby->class_name_id += ruby->class_name_id ? bias : 0;
    }
    ruby->is_musl = is_musl;
    return file->ruby.offsets.thread_name ? COVERS_LABELS
           : file->ruby.context.model     ? COVERS_STACKS
                                          : COVERS_NOTHING;
}

static void forget(void *state, const struct module *module)
{
    struct ruby *ruby = state;

    free(map_remove(&ruby->loops, (uintptr_t)module));
    free_ranges(map_remove(&ruby->functions, (uintptr_t)module));
}

/* What is in a bin directory is taken for the script that a gem installs to start itself. */
static enum code_origin origin_of(const char *path)
{
    if (strstr(path, "/gems/") || strstr(path, "/vendor_ruby/") || strstr(path, "/bin/"))
        return FROM_PACKAGE;
    return !*path || has_prefix(path, "<internal:") || strstr(path, "/lib/ruby/") ||
                   strstr(path, "/lib64/ruby/")
               ? FROM_SYSTEM
               : FROM_APPLICATION;
}

/* As in the backtraces of 3.4: the class goes before the label's last word, as in "block in Cart#add". */
static const char *qualify(struct text *name, struct bytes label, struct slot class)
{
    if (!label.size)
        return "[ruby]";

    const uint8_t *space = memrchr(label.data, ' ', label.size);
    const size_t prefix = space ? (size_t)(space + 1 - label.data) : 0;

    text_clear(name);
    text_append_bytes(name, label.data, prefix);
    /* A class that is nested in a nameless one has an address for a name. What eval runs is no method. */
    if (class.bytes.size && !bytes_start_with(class.bytes, "#<") && !bytes_end_with(label, "<compiled>")) {
        text_append_bytes(name, class.bytes.data, class.bytes.size);
        text_append(name, class.is_singleton ? "." : "#");
    }
    text_append_bytes(name, label.data + prefix, label.size - prefix);
    return text_string(name);
}

/* Reports show what follows the last slash, which would be half a bracket of "<internal:/lib/a.rb>" and of
 * "(eval at /lib/a.rb:3)". These become "/lib/a.rb" and "(eval at a.rb:3)". */
static const char *file_of(struct text *file, struct bytes path)
{
    const uint8_t *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;

    text_clear(file);
    if (slash && bytes_start_with(path, "<internal:") && bytes_end_with(path, ">")) {
        path = bytes_after(path, strlen("<internal:"));
        path.size--;
    } else if (slash && bytes_start_with(path, "(eval at ")) {
        text_append(file, "(eval at ");
        path = bytes_after(path, (size_t)(slash + 1 - path.data));
    }
    text_append_bytes(file, path.data, path.size);
    return text_string(file);
}

static struct error *add_frame(struct ruby *ruby, union ruby_frame frame)
{
    struct slot texts[RUBY_TEXT_KINDS];

    for (enum ruby_text kind = 0; kind < RUBY_TEXT_KINDS; kind++)
        texts[kind] = ruby->slots[kind][MIN(frame.slots[kind], RUBY_SLOTS)];

    const char *file = file_of(&ruby->file, texts[RUBY_FILE].bytes);
    const char *name = qualify(&ruby->name, texts[RUBY_NAME].bytes, texts[RUBY_CLASS]);
    TRY(interpreted_stack_add(&ruby->stack, interpreted_symbol(name, file, frame.line, origin_of(file))));
    return frame.is_entry ? interpreted_stack_end_call(&ruby->stack) : NULL;
}

/* Compiled code stores its position only before it calls a method, so the innermost may have none, or an old
 * one. */
static struct error *decode(struct ruby *ruby, struct bytes section, bool is_in_compiled_code)
{
    struct reader reader = reader_at(section, 0), contents;

    interpreted_stack_begin(&ruby->stack, section);
    ruby->c_functions.count = 0;
    if (section.size)
        memset(ruby->slots, 0, sizeof(ruby->slots));
    for (struct chunk chunk; chunk_next(&reader, &chunk, &contents);) {
        if (chunk.kind >= CHUNK_FRAME_NAME && chunk.kind < CHUNK_FRAME_NAME + RUBY_TEXT_KINDS) {
            ruby->slots[chunk.kind - CHUNK_FRAME_NAME][chunk.flags % RUBY_SLOTS] =
                (struct slot){contents.bytes, chunk.flags & RUBY_IS_SINGLETON};
        } else if (chunk.kind == CHUNK_FRAME) {
            union ruby_frame frame = {.word = reader_u64(&contents)};
            const bool is_c = frame.slots[RUBY_FILE] == RUBY_SLOTS;

            TRY_ALLOC(VECTOR_PUSH(&ruby->c_functions, is_c ? frame.function : 0));
            frame.line = is_c || is_in_compiled_code ? 0 : frame.line;
            is_in_compiled_code = false;
            TRY(add_frame(ruby, frame));
        } else if (chunk.kind == CHUNK_RUBY_COLLECTING) {
            TRY_ALLOC(VECTOR_PUSH(&ruby->c_functions, 0));
            TRY(interpreted_stack_add(&ruby->stack,
                                      (struct symbol){.name = COLLECTOR, .origin = FROM_SYSTEM}));
        } else {
            ruby->stack.is_cut = true;
        }
    }
    return NULL;
}

static const struct ruby_loop *loop_in(const struct ruby *ruby, const struct frame *frame)
{
    return frame->kind == FRAME_FILE ? map_get(&ruby->loops, (uintptr_t)frame->module) : NULL;
}

static size_t match_loop(void *context, const struct frame *frames, size_t count)
{
    const struct ruby_loop *loop = loop_in(context, frames);

    if (!loop)
        return 0;
    if (count > 1 && evaluator_has_frame(&loop->core, frames))
        return loop_in(context, &frames[1]) == loop && evaluator_has_frame(&loop->entry, &frames[1]) ? 2 : 0;
    return evaluator_has_frame(&loop->entry, frames);
}

/* Removes the generated code that the interpreter has called, since Ruby's frames say what it was. Returns
 * whether the innermost call of the loop had any. */
static bool drop_compiled_code(struct ruby *ruby, struct stack *stack)
{
    struct frame *frames = stack->frames.items;
    size_t kept = stack->kernel_count;
    bool is_innermost = true, has_any = false;

    for (size_t i = kept; i < stack->frames.count; i++) {
        if (loop_in(ruby, &frames[i])) {
            for (; kept > stack->kernel_count && frames[kept - 1].kind == FRAME_ANONYMOUS; kept--)
                has_any |= is_innermost;
            is_innermost = is_innermost && !match_loop(ruby, &frames[i], 1);
        }
        frames[kept++] = frames[i];
    }
    stack->frames.count = kept;
    return has_any;
}

static bool has_loop(struct ruby *ruby, const struct stack *stack)
{
    VECTOR_FOR_EACH (frame, &stack->frames)
        if (match_loop(ruby, frame, 1))
            return true;
    return false;
}

static struct error *is_in_function(struct ruby *ruby, const struct frame *frame, uint32_t function,
                                    bool *result)
{
    enum {
        LARGEST_FUNCTION = 64 << 10
    };
    const struct object *object = frame->kind == FRAME_FILE ? frame->module->object : NULL;
    const uint32_t distance = (uint32_t)frame->address - function;
    uint64_t elf_address;

    *result = false;
    if (distance > LARGEST_FUNCTION || !object || !object_elf_address(object, frame->offset, &elf_address))
        return NULL;

    struct function_ranges *ranges = map_get(&ruby->functions, (uintptr_t)frame->module);
    if (!ranges) {
        AUTO_FREE struct function_ranges *added = calloc(1, sizeof(*added));

        TRY_ALLOC(added && map_put(&ruby->functions, (uintptr_t)frame->module, added));
        ranges = TAKE(added);
        TRY(function_ranges_read(object, ranges));
    }

    const struct function_range *range = function_ranges_find(ranges, elf_address - frame->after_call);
    *result = range && range->start == elf_address - distance;
    return NULL;
}

/* One C method may call another with no call of the loop between them, as Enumerable#map calls Range#each.
 * The callee then moves inwards, to just above its own function if that has a frame. */
static struct error *place_c_methods(struct ruby *ruby, struct stack *stack)
{
    const struct frames own = ruby->stack.frames;
    const uint32_t *functions = ruby->c_functions.items;
    struct frame *frames = stack->frames.items;
    size_t first_native = stack->kernel_count;

    for (size_t i = first_native, next = 0; i < stack->frames.count && next + 1 < own.count; i++) {
        const struct frame frame = frames[i];
        size_t place = functions[next] && functions[next + 1] ? first_native : i;

        if (frame.kind != FRAME_NAMED || frame.offset != own.items[next].offset)
            continue;
        for (bool is_found = false; place < i && !is_found; place++)
            TRY(is_in_function(ruby, &frames[place], functions[next], &is_found));
        memmove(&frames[place + 1], &frames[place], (i - place) * sizeof(*frames));
        frames[place] = frame;
        first_native = place + 1;
        next++;
    }
    return NULL;
}

static struct error *merge(void *state, struct bytes section, uint32_t max_frames, struct stack *stack)
{
    struct ruby *ruby = state;

    /* A native thread that is between Ruby's threads still points to the last one's context. */
    if (!ruby->loops.count || (stack->user_end == STACK_WHOLE && !has_loop(ruby, stack)))
        return NULL;
    TRY(decode(ruby, section, section.size && drop_compiled_code(ruby, stack)));
    TRY(interpreted_stack_merge(&ruby->stack, match_loop, ruby, max_frames, stack));
    return place_c_methods(ruby, stack);
}

static const struct wait_rule wait_rules[] = {
    {HELD_UP,
     .functions = PATTERNS("*ConnectionPool#checkout", "Concurrent::*#value", "Concurrent::*#value!")},
    {IDLE, .functions = PATTERNS("Thread::Queue#pop", "Thread::SizedQueue#pop",
                                 "Thread::ConditionVariable#wait", "Monitor#wait_for_cond", "IO.select",
                                 "Kernel#select", "NIO::Selector#select", "TCPServer#accept",
                                 "UNIXServer#accept", "Socket#accept", "Unicorn::HttpServer#master_sleep")},
    /* Puma's main threads, and those that look after its pool and its workers. */
    {IDLE,
     .functions = PATTERNS("Puma::Single#run", "Puma::Cluster#run", "*Puma::Cluster::Worker#run",
                           "block in Puma::ThreadPool::Automaton#start!"),
     .is_innermost = true},
    {0},
};

static struct frame_names *names_of(void *state)
{
    return &((struct ruby *)state)->stack.names;
}

const struct runtime ruby_runtime = {
    .name = "ruby",
    .frame_type = "ruby",
    .program = "ruby",
    .own_files = {"libruby"},
    .sources = {"*.rb", "*.ru", "*.rake", "*.erb", "<internal:*", "(eval*)"},
    .wait_rules = wait_rules,
    .sleep_functions = PATTERNS("Kernel#sleep", "Kernel.sleep"),
    .truncations = INTERPRETED_TRUNCATIONS("Ruby"),
    .unwinder = &ruby_unwinder,
    .open = ruby_open,
    .close = ruby_close,
    .names = names_of,
    .detect = detect,
    .attach = attach,
    .forget = forget,
    .merge = merge,
};
