/* Crosses the code of OPcache's JIT, and recovers the VM's opline on the way. */
#include "runtimes/php/interpreter.h"
#include "runtimes/php/php.h"

const struct named_frame php_jit_frame = {.frame.kind = FRAME_NAMED, .physical.name = "[php jit]"};

const struct php_engine *php_engine_of(const struct php *php, const struct frame *frame)
{
    struct php_engine *engine =
        frame->kind == FRAME_FILE ? map_get(&php->engines, (uintptr_t)frame->module) : NULL;

    if (engine && !engine->evaluator.is_known && frame->module->object)
        evaluator_find(&engine->evaluator, frame->module->object, engine->execute_ex);
    return engine;
}

bool php_is_evaluating(const struct php *php, const struct frame *frame)
{
    const struct php_engine *engine = php_engine_of(php, frame);

    return engine ? evaluator_has_frame(&engine->evaluator, frame)
                  : frame->kind == FRAME_NAMED && frame->offset == (uintptr_t)&php_jit_frame;
}

static uint64_t evaluator_size(const struct php_engine *engine)
{
    return engine->execute_ex.end - engine->execute_ex.start;
}

/* Returns the rule that holds between the handlers of the execute_ex() at `address`, or NULL. Any one place
 * may be in an epilogue, or among pushes of arguments, so two must agree. */
static const struct rule *rule_of_handlers(const struct php *php, const struct cursor *cursor,
                                           uint64_t address)
{
    enum {
        PARTS = 8
    };
    const struct rule *last = NULL;
    struct frame frame;

    cursor_locate(cursor, address, false, &frame);

    const struct php_engine *engine = php_engine_of(php, &frame);
    for (int part = 1; engine && php_is_hybrid_vm(evaluator_size(engine)) && part < PARTS; part++) {
        frame.offset += evaluator_size(engine) / PARTS;

        const struct rule *rule = unwind_cache_site(cursor->cache, &frame)->rule;
        if (rule && last && rule->cfa.base == last->cfa.base && rule->cfa.offset == last->cfa.offset)
            return rule;
        last = rule;
    }
    return NULL;
}

/* OPcache shares its code among workers. PCRE's and libffi's is private. */
static bool is_jit_code(const struct cursor *cursor, uint64_t address)
{
    return address_space_is_shared(cursor->request->space, address, cursor->request->time);
}

/* Whether a return address in the JIT's code lies above a word of padding. */
static bool is_in_stub(const struct cursor *cursor)
{
    struct stack_memory memory = cursor->memory;
    uint64_t word;

    return stack_memory_read(&memory, cursor->state.registers.value[REGISTER_SP] + sizeof(word), &word) &&
           is_jit_code(cursor, word);
}

/*
 * The VM jumps to the JIT's code, which on x86-64 has no frame of its own: it uses room that execute_ex()
 * sets aside. Two things move the stack pointer. A trace's exit pushes its number and then all registers; and
 * assignments call a stub, which aligns the stack. The least amount goes first, since too great a one may
 * find the return address of an outer frame.
 */
static bool step_from_jit(const struct php *php, struct cursor *cursor, uint64_t evaluator)
{
    enum {
        ONE_WORD = 8,
        IN_STUB = 16,
        IN_EXIT = 256,
    };
    static const uint16_t pushed[] = {0, ONE_WORD, IN_STUB, IN_EXIT};
    const struct rule *rule = ARCH_HAS_LINK_REGISTER ? NULL : rule_of_handlers(php, cursor, evaluator);

    for (size_t i = 0; rule && i < ARRAY_SIZE(pushed); i++) {
        struct cursor trial = *cursor;

        if (pushed[i] == IN_STUB && !is_in_stub(cursor))
            continue;
        trial.state.registers.value[REGISTER_SP] += pushed[i];

        const bool is_taken = step_by_heuristic(&trial, rule) && trial.frame.kind == FRAME_FILE;
        cursor->memory = trial.memory;
        if (is_taken) {
            if (pushed[i])
                trial.last_step = (union walk_rule){0};
            *cursor = trial;
            return true;
        }
    }
    return false;
}

bool php_step(void *context, struct cursor *cursor, struct runtime_frame *result)
{
    struct php *php = context;
    const struct bytes section = cursor->request->sections[RUNTIME_PHP];

    if (section.size < sizeof(uint64_t))
        return false;
    if (cursor->frame.kind != FRAME_ANONYMOUS) {
        if (!php->has_met_vm && php_is_evaluating(php, &cursor->frame)) {
            php->has_met_vm = true;
            if (php_is_hybrid_vm(evaluator_size(php_engine_of(php, &cursor->frame))))
                machine_state_get(&cursor->state, REGISTER_PHP_OPLINE, &php->opline);
        }
        return false;
    }
    if (!is_jit_code(cursor, cursor->frame.address))
        return false;
    php->has_met_vm = true; /* and this code leaves stale oplines in the register too */

    struct reader evaluator = reader_at(section, section.size - sizeof(uint64_t));
    if (!step_from_jit(php, cursor, reader_u64(&evaluator)))
        return false;
    result->named = &php_jit_frame;
    return true;
}

/* Any pointer but NULL has find_rule() called for the file. There is nothing to keep in it. */
static void *open_engine(const struct object *program)
{
    return php_find_evaluator(program, &(struct elf_symbol){0}) ? malloc(1) : NULL;
}

/* Boost.Context starts a fiber by pushing the address of the code that follows, and jumping to its function.
 */
static bool is_fiber_root(const struct code_place *place)
{
    static const uint8_t start[] = {0x55, 0xff, 0xe3}; /* push %rbp; jmp *%rbx */
    uint8_t code[sizeof(start)];

    return !ARCH_HAS_LINK_REGISTER && place->frame->after_call &&
           object_read(place->program, place->elf_address + 1 - sizeof(code), code, sizeof(code)) ==
               sizeof(code) &&
           !memcmp(code, start, sizeof(code));
}

static void find_rule(void *engine, const struct code_place *place, struct arena *arena, struct site *site)
{
    static const struct rule root = {.is_root = true};

    (void)engine, (void)arena;
    site->is_watched = true;
    if (is_fiber_root(place))
        site->rule = &root;
}

const struct runtime_unwinder php_unwinder = {.open = open_engine, .close = free, .find_rule = find_rule};
