/*
 * Steps out of V8's frames on x86-64.
 *
 * All of its code keeps rbp, so the chain of frames is never in doubt. But much of that code makes no frame,
 * or has not made it yet, and the frame at rbp is then its caller's. What the code goes on to do tells which.
 */
#include "runtimes/v8/frame_state.h"
#include "runtimes/v8/v8.h"

/* A frame of JavaScript, in bytes below rbp. Any other has its type, a small even number, as its context. */
enum {
    CONTEXT = 8,
    FUNCTION = 16,
    BYTECODE_OFFSET = 40,
};

enum {
    MAX_PUSHED_WORDS = 256, /* that are searched for a return address */
};

/* What the step from its callee has shown of a frame. The cursor's words hold this, and the frame's stack
 * pointer. */
enum arrival {
    FROM_ELSEWHERE,
    FROM_CALLEE,
    FROM_FRAMELESS, /* a stub, or a handler of the interpreter's, which may not have saved its place */
    RESUMES,        /* the deoptimizer has made the frame, and its address is not after a call */
};

struct walk {
    struct v8_process *process;
    struct cursor *cursor;
    uint64_t pc, sp, fp;
    enum arrival arrival;
    const struct v8_code *code; /* NULL in a built-in, and in WebAssembly */
};

static uint64_t word_at(const struct walk *walk, uint64_t address)
{
    uint64_t word;

    return stack_memory_read(&walk->cursor->memory, address, &word) ? word : 0;
}

static bool find_builtin(const struct walk *walk, const struct frame *frame, uint64_t *elf_address)
{
    struct v8_build *build = walk->process->heap.build;

    if (frame->kind != FRAME_FILE || frame->module != build->module || !frame->module->object)
        return false;

    const struct function_range builtins = v8_builtins(build);
    return object_elf_address(frame->module->object, frame->offset, elf_address) &&
           *elf_address >= builtins.start && *elf_address < builtins.end;
}

static struct frame_state builtin_frame_state(const struct walk *walk, uint64_t elf_address)
{
    struct v8_cache *cache = walk->process->cache;
    const struct object *file = walk->cursor->frame.module->object;
    const uint64_t key = hash_word(walk->process->heap.build->number) ^ elf_address;
    const struct frame_state *known = map_get(&cache->frame_states, key);

    if (walk->arrival == RESUMES)
        return (struct frame_state){OWNS_FRAME, 0};
    if (known)
        return *known;

    const struct frame_state state =
        v8_frame_state(walk->process->decoder, code_in_file(file), elf_address, true);
    v8_cache_put(cache, &cache->frame_states, key, &state, sizeof(state));
    return state;
}

/* Tables follow the instructions, and a jump to a built-in may be a tail call, so the walk keeps to the code.
 */
static size_t read_compiled(const void *context, uint64_t address, void *buffer, size_t size)
{
    const struct walk *walk = context;
    const struct v8_code *code = walk->code;

    return address >= code->start && address < code->exits
               ? v8_read(&walk->process->heap, address, buffer, MIN(size, code->exits - address))
               : 0;
}

static bool is_return_address(const struct walk *walk, uint64_t address)
{
    struct frame frame;
    uint64_t elf_address;

    if (!cursor_locate(walk->cursor, address, true, &frame))
        return false;
    if (frame.kind != FRAME_ANONYMOUS)
        return find_builtin(walk, &frame, &elf_address) &&
               unwind_cache_site(walk->cursor->cache, &frame)->is_return_address;

    const struct v8_code *code = v8_find_code(walk->process, address);
    return code && address != code->start;
}

static struct frame_state compiled_frame_state(const struct walk *walk)
{
    const bool is_stub = walk->code->kind == V8_CODE_STUB;

    if ((walk->cursor->frame.after_call && !is_stub) || walk->pc >= walk->code->exits)
        return (struct frame_state){OWNS_FRAME, 0};
    /* Baseline code has a built-in make its frame, and keeps nothing but objects in it. */
    if (walk->code->kind == V8_CODE_BASELINE)
        return (struct frame_state){
            is_return_address(walk, word_at(walk, walk->sp)) ? RETURN_ON_STACK : OWNS_FRAME, 0};
    return v8_frame_state(walk->process->decoder, (struct code){read_compiled, walk}, walk->pc, is_stub);
}

/* Where the code does not tell, the nearest return address on the stack is taken, unless a register has
 * another. Returns its slot, or 0. */
static uint64_t search_for_return(const struct walk *walk)
{
    const uint64_t end = MIN(walk->fp, walk->sp + MAX_PUSHED_WORDS * V8_WORD);
    uint64_t slot = walk->sp, value;

    while (slot < end && !is_return_address(walk, word_at(walk, slot)))
        slot += V8_WORD;
    for (uint64_t reg = 0; slot > walk->sp && !walk->cursor->frame.after_call && reg < REGISTER_PC; reg++)
        if (machine_state_get(&walk->cursor->state, reg, &value) && value != word_at(walk, slot) &&
            is_return_address(walk, value))
            return 0;
    return slot < end ? slot : 0;
}

/* WebAssembly is in no Code that we can find, so any generated code will do. */
static bool may_have_called(const struct walk *walk, uint64_t address)
{
    struct frame frame;

    return cursor_locate(walk->cursor, address, true, &frame) &&
           (frame.kind == FRAME_ANONYMOUS ||
            unwind_cache_site(walk->cursor->cache, &frame)->is_return_address);
}

/* The caller's program counter is 0 if it is not known. */
static struct machine_state leave(const struct walk *walk, struct frame_state state)
{
    struct machine_state caller = walk->cursor->state;
    __u64 *registers = caller.registers.value;
    uint64_t slot = walk->sp + state.where, pc;

    if (state.kind == RETURN_IN_REGISTER && machine_state_get(&caller, state.where, &pc) &&
        may_have_called(walk, pc)) {
        registers[REGISTER_PC] = pc;
        return caller;
    }
    if (state.kind == OWNS_FRAME) {
        slot = walk->fp + V8_WORD;
        registers[REGISTER_FP] = word_at(walk, walk->fp);
        caller.unknown = ~(1ULL << REGISTER_PC | 1ULL << REGISTER_SP | 1ULL << REGISTER_FP);
    } else if (state.kind != RETURN_ON_STACK || !may_have_called(walk, word_at(walk, slot))) {
        /* A function's code does tell. If that does not fit, other code ran, whose frame has stale words. */
        slot = walk->code && walk->code->kind >= V8_CODE_MAGLEV ? 0 : search_for_return(walk);
    }
    registers[REGISTER_PC] = word_at(walk, slot);
    registers[REGISTER_SP] = slot + V8_WORD;
    return caller;
}

/* Returns NULL if the frame at rbp is of another type, or is still being built. */
static const struct v8_shared *frame_function(const struct walk *walk)
{
    return walk->fp - FUNCTION >= walk->sp && word_at(walk, walk->fp - CONTEXT) & 1
               ? v8_shared_of_closure(walk->process, word_at(walk, walk->fp - FUNCTION))
               : NULL;
}

/* Whether the code that has been read is what ran. The function in its frame may show that. */
static bool is_code_of_event(const struct walk *walk, const struct v8_shared *shared)
{
    const struct v8_code *code = walk->code;

    if (shared && code->function && !v8_is_same_function(shared, &code->function->shared))
        return false;
    return walk->process->time >= code->valid_from || (shared && !code->replaces_own);
}

static const struct named_frame *name_compiled(const struct walk *walk, const struct v8_shared *shared,
                                               bool owns_frame)
{
    const struct v8_code *code = walk->code;
    const bool after_call = walk->cursor->frame.after_call;
    uint64_t closure;

    if (code->kind == V8_CODE_REGEXP)
        return v8_name_other(walk->process, "RegExp");
    if (code->kind == V8_CODE_BASELINE) {
        if ((!owns_frame || walk->fp - FUNCTION < walk->sp) &&
            machine_state_get(&walk->cursor->state, REGISTER_V8_FUNCTION, &closure))
            shared = v8_shared_of_closure(walk->process, closure);
        return v8_name_function(walk->process, v8_find_function(walk->process, shared));
    }
    if (!shared && after_call)
        return NULL;
    /* An exit that calls the deoptimizer would return to the next exit, which is another call's. */
    return owns_frame && !(walk->pc > code->exits && walk->arrival == FROM_FRAMELESS)
               ? v8_name_optimized(walk->process, code, walk->pc, after_call)
               : v8_name_function(walk->process, code->function);
}

/* One that runs a script's function is the interpreter. Any other keeps its symbol, which says more than its
 * name in JavaScript. */
static const struct named_frame *name_builtin(const struct walk *walk, const struct v8_shared *shared)
{
    if (!shared && walk->process->has_dropped_closures && word_at(walk, walk->fp - CONTEXT) & 1)
        return v8_name_other(walk->process, "[javascript]");
    if (!shared || (v8_is_builtin(shared) && walk->process->heap.build->has_builtin_symbols))
        return NULL;

    struct v8_function *function = v8_find_function(walk->process, shared);
    if (v8_is_builtin(shared))
        return v8_name_function(walk->process, function);
    if (!function)
        return v8_name_other(walk->process, "[javascript]");
    return walk->arrival == FROM_CALLEE || walk->arrival == RESUMES
               ? v8_name_interpreted(walk->process, function, word_at(walk, walk->fp - BYTECODE_OFFSET))
               : v8_name_function(walk->process, function);
}

/* Leaves word for the next step of how it was come to. */
static bool move_to_caller(struct walk *walk, const struct machine_state *caller, enum arrival arrival)
{
    struct cursor *cursor = walk->cursor;
    uint64_t *last = cursor->runtime_words[RUNTIME_V8], elf_address;
    struct frame frame;

    if (!cursor_locate(cursor, caller->registers.value[REGISTER_PC], true, &frame))
        return false;

    const bool resumes = find_builtin(walk, &frame, &elf_address) &&
                         !unwind_cache_site(cursor->cache, &frame)->is_return_address;
    last[0] = resumes ? RESUMES : arrival;
    last[1] = caller->registers.value[REGISTER_SP];
    cursor_move_to(cursor, caller, !resumes);
    return true;
}

bool v8_step(struct v8_process *process, struct cursor *cursor, struct runtime_frame *result)
{
    const __u64 *registers = cursor->state.registers.value;
    const uint64_t *last = cursor->runtime_words[RUNTIME_V8];
    uint64_t elf_address;
    struct walk walk = {process,
                        cursor,
                        registers[REGISTER_PC],
                        registers[REGISTER_SP],
                        registers[REGISTER_FP],
                        last[1] == registers[REGISTER_SP] ? (enum arrival)last[0] : FROM_ELSEWHERE,
                        NULL};
    const bool is_builtin = find_builtin(&walk, &cursor->frame, &elf_address);

    if (cursor->frame.kind == FRAME_ANONYMOUS)
        walk.code = v8_find_code(process, walk.pc - cursor->frame.after_call);
    /* Other generated code that has called V8's is WebAssembly, or has gone. Either way it has a frame. */
    if (!is_builtin && !walk.code && (cursor->frame.kind != FRAME_ANONYMOUS || !walk.arrival))
        return false;

    const struct frame_state state = is_builtin  ? builtin_frame_state(&walk, elf_address)
                                     : walk.code ? compiled_frame_state(&walk)
                                                 : (struct frame_state){OWNS_FRAME, 0};
    const bool owns_frame = state.kind == OWNS_FRAME;
    const struct machine_state caller = leave(&walk, state);

    *result = (struct runtime_frame){.end = STACK_V8_FRAME};
    if (!state.kind || cursor->state.unknown >> REGISTER_FP & 1 || (owns_frame && walk.fp < walk.sp))
        return true;

    const struct v8_shared *shared = owns_frame ? frame_function(&walk) : NULL;
    if (walk.code && !is_code_of_event(&walk, shared)) {
        if (!cursor->frame.after_call) /* so its state was read from other code */
            return true;
    } else if (walk.code && walk.code->kind != V8_CODE_STUB) {
        result->named = name_compiled(&walk, shared, owns_frame);
    } else if ((is_builtin || walk.code) && owns_frame) {
        result->named = name_builtin(&walk, shared);
    }
    if (move_to_caller(&walk, &caller, is_builtin && !owns_frame ? FROM_FRAMELESS : FROM_CALLEE))
        result->end = STACK_WHOLE;
    return true;
}
