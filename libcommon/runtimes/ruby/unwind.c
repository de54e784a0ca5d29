/*
 * Steps out of YJIT's code, which has neither unwind data nor a frame pointer.
 *
 * However many Ruby frames it runs, it has one native frame. That is made by pushes alone: three registers
 * at its entry, and a few more around some calls. So nothing stale lies in it, and the first return address
 * is its own. That is in the interpreter, after a call through a register.
 */
#include "runtimes/ruby/interpreter.h"
#include "unwind/conventions.h"

struct ruby_file {
    bool is_known;
    bool is_ruby;
};

#if ARCH_HAS_LINK_REGISTER
#define step_from_yjit NULL
#else
enum {
    ENTRY_PUSHES = 3,
    MOST_PUSHES = 16,
    LARGEST_VM_STACK = 1 << 28,
};

static bool is_call_from_ruby(const struct cursor *cursor, const struct frame *frame)
{
    struct ruby_file *file = unwind_cache_runtime_file(cursor->cache, RUNTIME_RUBY, frame->module);
    const struct object *object = file ? frame->module->object : NULL;
    uint64_t elf_address;
    uint8_t call[2];

    if (!object)
        return false;
    if (!file->is_known)
        *file = (struct ruby_file){.is_known = true, .is_ruby = is_ruby(object)};
    return file->is_ruby && object_elf_address(object, frame->offset, &elf_address) &&
           object_read(object, elf_address - sizeof(call), call, sizeof(call)) == sizeof(call) &&
           call[0] == 0xff && (call[1] & 0xf8) == 0xd0;
}

/* Between its entry and its exit, rbx is the top of the VM's values and r13 its frame. Those grow towards
 * each other in one stack. */
static bool has_yjit_registers(const struct machine_state *state)
{
    uint64_t values, frame;

    return machine_state_get(state, REGISTER_BX, &values) && machine_state_get(state, REGISTER_R13, &frame) &&
           values >= ARCH_PAGE_SIZE && frame - values < LARGEST_VM_STACK;
}

static enum step step_from_yjit(struct cursor *cursor)
{
    const uint64_t sp = cursor->state.registers.value[REGISTER_SP];
    struct rule rule = frameless_rule;
    struct frame caller;

    for (uint64_t pushes = 0, word; pushes <= MOST_PUSHES; pushes++) {
        if (!stack_memory_read(&cursor->memory, sp + pushes * sizeof(word), &word))
            break;
        if (!cursor_locate(cursor, word, true, &caller) || caller.kind != FRAME_FILE)
            continue;

        /* A saved register may hold a function's address. */
        const struct site *site = unwind_cache_site(cursor->cache, &caller);
        if (site->has_code && !site->is_return_address)
            continue;
        rule.cfa.offset += (int64_t)(pushes * sizeof(word));
        if ((sp + (uint64_t)rule.cfa.offset) % ARCH_STACK_ALIGNMENT || !is_call_from_ruby(cursor, &caller))
            break;

        const bool may_be_at_edge = !cursor->frame.after_call && pushes <= ENTRY_PUSHES;
        return may_be_at_edge || has_yjit_registers(&cursor->state) ? step_by_heuristic(cursor, &rule)
                                                                    : STEP_FAILED;
    }
    return STEP_FAILED;
}
#endif

static void *new_file(const struct object *program __attribute__((unused)))
{
    return calloc(1, sizeof(struct ruby_file));
}

const struct runtime_unwinder ruby_unwinder = {
    .open = new_file, .close = free, .step_from_generated_code = step_from_yjit};
