#include "unwind/jit_entry/search.h"

#include "base/clock.h"
#include "base/hash.h"
#include "unwind/conventions.h"

/* Pages and pids are reused. */
#define PAGE_LIFETIME (10 * SECOND)

bool frame_is_in(const struct frame *frame, struct elf_range function)
{
    uint64_t elf_address;

    return function.size && frame->module->object &&
           object_elf_address(frame->module->object, frame_lookup_offset(frame), &elf_address) &&
           elf_address - function.start < function.size;
}

uint64_t frame_callee(const struct frame *frame)
{
    const struct object *program = frame->module->object;
    uint64_t elf_address, target;

    return program && object_elf_address(program, frame->offset, &elf_address) &&
                   direct_call_target(program, elf_address, &target)
               ? target
               : 0;
}

bool cursor_step_up(struct cursor *cursor)
{
    const struct rule *rule = unwind_cache_site(cursor->cache, &cursor->frame)->rule;

    return rule && !rule->is_root && step_by_heuristic(cursor, rule);
}

/* The callers may be a runtime's generated code, as when PHP's JIT has compiled the call of preg_match(). */
static bool step_up_in_runtime(struct cursor *cursor)
{
    const struct unwind_request *request = cursor->request;
    const uint64_t sp = stack_pointer(cursor);
    struct runtime_frame known = {0};

    return cursor->frame.kind == FRAME_ANONYMOUS && request->step_in_runtime &&
           request->step_in_runtime(request->runtimes, cursor, &known) && !known.end &&
           stack_pointer(cursor) > sp;
}

uint64_t cursor_climb(struct cursor cursor, uint64_t sp)
{
    while (stack_pointer(&cursor) < sp) {
        const struct rule *rule = unwind_cache_site(cursor.cache, &cursor.frame)->rule;

        if (rule && (rule->is_root || rule->is_signal))
            return UINT64_MAX;
        if (!cursor_step_up(&cursor) && !step_up_in_runtime(&cursor))
            return 0;
    }
    return stack_pointer(&cursor);
}

bool cursor_page_passes(const struct cursor *cursor, bool (*test)(const struct cursor *cursor, uint64_t page))
{
    const struct unwind_request *request = cursor->request;
    struct jit_entry_cache *cache = request->jit_entries;
    const uint64_t page = cursor->frame.address / PAGE * PAGE,
                   question[] = {page, request->pid, (uintptr_t)test};
    const uint64_t key = hash_bytes(question, sizeof(question));

    if (request->time > cache->since + PAGE_LIFETIME) {
        map_deinit(&cache->pages);
        cache->since = request->time;
    }

    /* Stored plus one, since a map cannot hold 0. */
    const uintptr_t cached = (uintptr_t)map_get(&cache->pages, key);
    if (cached)
        return cached - 1;

    const bool passes = test(cursor, page);
    return map_put(&cache->pages, key, (void *)((uintptr_t)passes + 1)) && passes;
}

bool search_candidate_at(const struct cursor *cursor, const struct search *search, uint64_t slot,
                         struct cursor *candidate)
{
    struct stack_memory memory = cursor->memory;
    struct frame frame;
    uint64_t word;

    if (!stack_memory_read(&memory, slot, &word) || !cursor_locate(cursor, word, true, &frame) ||
        frame.kind != FRAME_FILE)
        return false;

    struct machine_state state = {.registers.value = {[REGISTER_SP] = slot + WORD, [REGISTER_PC] = word},
                                  .unknown = ~(1ULL << REGISTER_SP | 1ULL << REGISTER_PC)};
    if (search->saved_fp && stack_memory_read(&memory, slot - search->saved_fp, &word)) {
        state.registers.value[REGISTER_FP] = word;
        state.unknown &= ~(1ULL << REGISTER_FP);
    }
    *candidate = *cursor;
    cursor_move_to(candidate, &state, true);
    return (!search->accepts || search->accepts(search, candidate)) &&
           unwind_cache_site(cursor->cache, &frame)->is_return_address;
}

bool search_next_candidate(const struct cursor *cursor, const struct search *search, uint64_t *slot,
                           struct cursor *candidate)
{
    struct stack_memory memory = {.copy = cursor->memory.copy, .bytes = cursor->memory.bytes};

    /* Compiled code calls with an aligned stack. What the copy leaves out may have had the nearest. */
    for (*slot |= WORD; *slot < search->to && !memory.read_past_limit; *slot += ARCH_STACK_ALIGNMENT)
        if (stack_memory_read(&memory, *slot, &(uint64_t){0}) &&
            search_candidate_at(cursor, search, *slot, candidate)) {
            *slot += WORD;
            return true;
        }
    return false;
}

static bool has_callers(const struct cursor *candidate)
{
    return cursor_climb(*candidate, stack_pointer(candidate) + CHECKED_SPAN);
}

/* Moves `entry` up to the first frame that it shares with `rival`. */
static bool join(struct cursor *entry, struct cursor rival)
{
    while (stack_pointer(entry) != stack_pointer(&rival))
        if (!cursor_step_up(stack_pointer(entry) < stack_pointer(&rival) ? entry : &rival))
            return false;
    return true;
}

enum finding search_entry(const struct cursor *cursor, struct search search, struct cursor *entry)
{
    enum finding finding = FOUND_CALLER;
    uint64_t slot = search.from;
    struct cursor rival;

    do {
        if (!search_next_candidate(cursor, &search, &slot, entry))
            return FOUND_NOTHING;
    } while (!has_callers(entry));
    search.to = MIN(search.to, slot + CHECKED_SPAN);
    while (search_next_candidate(cursor, &search, &slot, &rival)) {
        if (cursor_climb(*entry, slot) == slot || !has_callers(&rival))
            continue;
        if (!join(entry, rival))
            return FOUND_NOTHING;
        finding = FOUND_OUTER_FRAME;
    }
    return finding;
}
