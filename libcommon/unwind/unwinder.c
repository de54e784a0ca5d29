#include "unwind/unwinder.h"

#include "symbols/symbolizer.h"
#include "unwind/conventions.h"

enum {
    /* How much may lie between a thread's outermost frames and the top of its stack: thread-local data,
     * mostly. */
    MAX_ROOT_DISTANCE = 16 * 1024,
    LARGE_FRAME_SIZE = 32 * 1024,
};

static uint64_t stack_pointer(const struct machine_state *state)
{
    return state->registers.value[REGISTER_SP];
}

bool cursor_locate(const struct cursor *cursor, uint64_t address, bool after_call, struct frame *frame)
{
    return address_space_locate(cursor->request->space, address, after_call, cursor->request->time, frame);
}

void cursor_move_to(struct cursor *cursor, const struct machine_state *state, bool after_call)
{
    cursor->state = *state;
    cursor->lowest_sp = MIN(cursor->lowest_sp ?: UINT64_MAX, stack_pointer(state));
    cursor->callee = cursor->frame;
    cursor->is_mapped =
        cursor_locate(cursor, state->registers.value[REGISTER_PC], after_call, &cursor->frame);
}

static void note_step(struct cursor *cursor, const struct rule *rule)
{
    if (cursor->request->steps)
        cursor->last_step = walk_rule_from(rule);
}

enum address_class {
    NOT_A_RETURN_ADDRESS,
    MAYBE_A_RETURN_ADDRESS, /* in code that we cannot read */
    A_RETURN_ADDRESS,
};

static enum address_class classify_address(const struct cursor *cursor, uint64_t address)
{
    struct frame frame;

    if (!cursor_locate(cursor, address, true, &frame))
        return NOT_A_RETURN_ADDRESS;

    const struct site *site = unwind_cache_site(cursor->cache, &frame);
    if (!site->has_code)
        return MAYBE_A_RETURN_ADDRESS;
    return site->is_return_address ? A_RETURN_ADDRESS : NOT_A_RETURN_ADDRESS;
}

/* Whether the rule of the cursor's frame leads to a return address, which confirms its stack pointer. */
static bool has_plausible_caller(struct cursor cursor)
{
    const struct rule *rule = unwind_cache_site(cursor.cache, &cursor.frame)->rule;
    struct machine_state caller;

    return rule && (rule->is_root ||
                    (rule_apply(rule, &cursor.state, &cursor.memory, &caller) &&
                     (rule->is_signal || classify_address(&cursor, caller.registers.value[REGISTER_PC]) !=
                                             NOT_A_RETURN_ADDRESS)));
}

/*
 * Whether nothing on the stack above `sp` looks like a frame. A coroutine's stack has no known top, so the
 * search ends at its guard page.
 */
static bool has_no_frames_above(struct cursor cursor, uint64_t sp)
{
    struct machine_state caller = {.unknown = ~(1ULL << REGISTER_SP | 1ULL << REGISTER_PC)};

    for (uint64_t slot = sp, word; slot < sp + MAX_ROOT_DISTANCE; slot += sizeof(word)) {
        if (!stack_memory_read(&cursor.memory, slot, &word))
            return !cursor.memory.read_past_limit;
        if (classify_address(&cursor, strip_pac(word)) == NOT_A_RETURN_ADDRESS)
            continue;
        caller.registers.value[REGISTER_SP] = slot + sizeof(word);
        caller.registers.value[REGISTER_PC] = strip_pac(word);
        cursor_move_to(&cursor, &caller, true);
        /* A coroutine's saved registers may lie beside its stack. A return address among them has no
         * caller. */
        if (cursor.request->copy->top || ARCH_HAS_LINK_REGISTER || has_plausible_caller(cursor))
            return false;
    }
    return true;
}

/*
 * Whether the caller is in a part of the stack that has been walked, as when frame pointers form a cycle. SP
 * may fall to another stack, and an interrupted function, such as longjmp(), may have its caller anywhere.
 */
static bool leads_back(const struct cursor *cursor, const struct machine_state *caller)
{
    const uint64_t from = stack_pointer(&cursor->state), to = stack_pointer(caller);

    if (!cursor->frame.after_call || to < cursor->lowest_sp)
        return false;
    return to < from || (to == from && caller->registers.value[REGISTER_PC] == cursor->frame.address);
}

static enum step step_by_rule(struct cursor *cursor, const struct rule *rule)
{
    struct machine_state caller;

    if (!rule->is_root && !rule_apply(rule, &cursor->state, &cursor->memory, &caller))
        return STEP_FAILED;
    cursor->has_met_cycle = !rule->is_root && !rule->is_signal && leads_back(cursor, &caller);
    if (cursor->has_met_cycle)
        return STEP_FAILED;
    note_step(cursor, rule);
    if (rule->is_root)
        return STEP_AT_ROOT;
    /* Coroutines start with a return address of 0. But wrong unwind data finds zeros too. */
    if (!caller.registers.value[REGISTER_PC] && !rule->is_signal &&
        has_no_frames_above(*cursor, stack_pointer(&caller)))
        return STEP_AT_ROOT;
    if (rule->is_signal) {
        caller.registers.value[REGISTER_SP] += cursor->signal_sp_offset;
        cursor->signal_sp_offset = 0;
    }
    cursor_move_to(cursor, &caller, !rule->is_signal);
    return STEP_TAKEN;
}

enum step step_by_heuristic(struct cursor *cursor, const struct rule *rule)
{
    const bool may_have_no_frame = ARCH_HAS_LINK_REGISTER && !cursor->frame.after_call;
    struct machine_state caller;

    if (!rule || !rule_apply(rule, &cursor->state, &cursor->memory, &caller) ||
        stack_pointer(&caller) + may_have_no_frame <= stack_pointer(&cursor->state) ||
        classify_address(cursor, caller.registers.value[REGISTER_PC]) == NOT_A_RETURN_ADDRESS)
        return STEP_FAILED;
    note_step(cursor, rule);
    cursor_move_to(cursor, &caller, true);
    return STEP_TAKEN;
}

enum frame_setup cursor_frame_setup(struct cursor *cursor)
{
    const struct unwind_request *request = cursor->request;
    const struct frame_setup_query query = {request->pid,   request->tid,   request->time,
                                            &cursor->frame, &cursor->state, &cursor->memory};

    return request->setups ? frame_setup_find(request->setups, &query) : SETUP_UNKNOWN;
}

/*
 * Code that gave no rule, such as a JIT compiler's or a stub that jumps through a register, may have no
 * frame, or not yet. Only the code can show that: a return address at the top of the stack may be an earlier
 * call's, in a word of the frame that has not been written.
 */
static enum step step_from_frameless_leaf(struct cursor *cursor, const struct site *site)
{
    const uint64_t sp = stack_pointer(&cursor->state);
    struct rule rule = frameless_rule;
    uint64_t word;

    if (site->rule || cursor->frame.after_call || !stack_memory_read(&cursor->memory, sp, &word))
        return STEP_FAILED;

    const enum frame_setup wanted =
        word == cursor->state.registers.value[REGISTER_FP] ? SETUP_FP_PUSHED : SETUP_NOT_BEGUN;
    if (wanted == SETUP_FP_PUSHED) {
        rule.cfa.offset += (int64_t)sizeof(word);
        if (!stack_memory_read(&cursor->memory, sp + sizeof(word), &word))
            return STEP_FAILED;
    }
    if (classify_address(cursor, word) == NOT_A_RETURN_ADDRESS || cursor_frame_setup(cursor) != wanted)
        return STEP_FAILED;
    return step_by_heuristic(cursor, &rule);
}

/* Steps from a frameless leaf by the link register. That may be stale, and the leaf may have moved SP. */
static enum step step_by_link_register(struct cursor *cursor, const struct site *site)
{
    struct cursor trial = *cursor, framed = *cursor;

    if (site->rule || cursor->frame.after_call || !step_by_heuristic(&trial, &frameless_rule) ||
        !has_plausible_caller(trial))
        return STEP_FAILED;
    if (step_by_heuristic(&framed, &frame_pointer_rule) && framed.frame.address == trial.frame.address)
        return STEP_FAILED;
    *cursor = trial;
    return STEP_TAKEN;
}

/*
 * With a link register, a frame record may lie anywhere in its frame, so it does not give the caller's stack
 * pointer. If the caller's rule needs that, it follows from where the rule has the caller's own record.
 */
static bool recover_stack_pointer(struct cursor *cursor)
{
    const struct rule *rule = unwind_cache_site(cursor->cache, &cursor->frame)->rule;

    if (!rule || rule->is_root || rule->cfa.base != REGISTER_SP)
        return true;
    if (keeps_frame_pointer(rule)) {
        const struct formula *record = rule_restore(rule, REGISTER_FP);
        const uint64_t sp = cursor->state.registers.value[REGISTER_FP] - (uint64_t)record->offset -
                            (record->base == BASE_CFA ? (uint64_t)rule->cfa.offset : 0);
        const uint64_t above = sp - stack_pointer(&cursor->state);
        struct cursor trial = *cursor;

        trial.state.registers.value[REGISTER_SP] = sp;
        if (above < INT32_MAX / 2 && has_plausible_caller(trial)) {
            trial.last_step.cfa_offset += (int32_t)above;
            trial.last_step.fp_offset =
                (int16_t)(above < INT16_MAX / 2 ? -trial.last_step.cfa_offset : FP_UNKNOWN);
            *cursor = trial;
            return true;
        }
    }
    return has_plausible_caller(*cursor);
}

/*
 * If the frame pointer were an outer frame's, this frame's return address would lie between SP and it. A
 * match there may also be left over from earlier calls, so then the function's code decides.
 */
static bool has_own_frame_pointer(struct cursor *cursor)
{
    const uint64_t fp = cursor->state.registers.value[REGISTER_FP];
    uint64_t slot = stack_pointer(&cursor->state), word;

    while (slot < fp && stack_memory_read(&cursor->memory, slot, &word) &&
           classify_address(cursor, strip_pac(word)) == NOT_A_RETURN_ADDRESS)
        slot += sizeof(word);
    return slot >= fp || cursor_frame_setup(cursor) == SETUP_DONE;
}

static enum step step_by_frame_pointer(struct cursor *cursor)
{
    struct cursor trial = *cursor;
    const enum step outcome = step_by_heuristic(&trial, &frame_pointer_rule);

    cursor->memory = trial.memory;
    if (outcome == STEP_FAILED || unwind_cache_site(cursor->cache, &trial.frame)->callee_has_frame ||
        !has_own_frame_pointer(cursor))
        return STEP_FAILED;
    /* The caller's PC is right even if its stack pointer cannot be recovered. */
    if (ARCH_HAS_LINK_REGISTER && !recover_stack_pointer(&trial))
        trial.state.unknown |= 1ULL << REGISTER_SP;
    *cursor = trial;
    return STEP_TAKEN;
}

/*
 * A thread's first functions never return, so their code does not tell where their frames end; but they are
 * close to the top of the stack. If no return address is left up there, this is the root. If just one is, it
 * is the caller. That also ends the stack at the loader's entry point, which has no unwind data.
 */
static enum step step_by_stack_scan(struct cursor *cursor)
{
    const uint64_t top = cursor->request->copy->top, sp = stack_pointer(&cursor->state);
    struct machine_state caller = {.unknown = ~(1ULL << REGISTER_SP | 1ULL << REGISTER_PC)};
    uint64_t link;

    if (!cursor->is_mapped || top - sp > MAX_ROOT_DISTANCE)
        return STEP_FAILED;
    if (ARCH_HAS_LINK_REGISTER && machine_state_get(&cursor->state, REGISTER_RETURN, &link)) {
        /* A process starts with zeros in both, and the first call changes that. */
        if (!link && !cursor->state.registers.value[REGISTER_FP])
            return STEP_AT_ROOT;
        if (classify_address(cursor, strip_pac(link)) != NOT_A_RETURN_ADDRESS)
            return STEP_FAILED;
    }
    cursor->memory.read_past_limit = false;
    for (uint64_t slot = sp, word; slot + sizeof(word) <= top; slot += sizeof(word)) {
        const enum address_class kind = stack_memory_read(&cursor->memory, slot, &word)
                                            ? classify_address(cursor, strip_pac(word))
                                            : NOT_A_RETURN_ADDRESS;

        if (cursor->memory.read_past_limit)
            return STEP_FAILED;
        if (kind == NOT_A_RETURN_ADDRESS)
            continue;
        if (kind == MAYBE_A_RETURN_ADDRESS || stack_pointer(&caller) ||
            (!ARCH_HAS_LINK_REGISTER && (slot + sizeof(word)) % ARCH_STACK_ALIGNMENT))
            return STEP_FAILED;
        caller.registers.value[REGISTER_SP] = slot + sizeof(word);
        caller.registers.value[REGISTER_PC] = strip_pac(word);
    }
    if (!stack_pointer(&caller)) {
        cursor->last_step = (union walk_rule){.base = WALK_ROOT_NEAR_TOP, .cfa_offset = (int32_t)(top - sp)};
        return STEP_AT_ROOT;
    }
    const struct restore restores[] = {
        {REGISTER_PC, {.base = BASE_CFA, .load = true, .offset = -(int64_t)sizeof(uint64_t)}},
        {REGISTER_FP, {.base = BASE_UNKNOWN}},
    };
    cursor->last_step = walk_rule_from(&(struct rule){
        .cfa = {.base = REGISTER_SP, .offset = (int64_t)(stack_pointer(&caller) - sp)},
        .restore_count = ARRAY_SIZE(restores),
        .restores = restores,
    });
    /* The slot may be anywhere in the frame. */
    if (ARCH_HAS_LINK_REGISTER)
        caller.unknown |= 1ULL << REGISTER_SP;
    cursor_move_to(cursor, &caller, true);
    return STEP_TAKEN;
}

/*
 * After a uprobe's int3, the PC is one byte past it until the kernel rewinds it. If the probed instruction is
 * a one-byte push or pop, the rule there assumes that it has run, and finds no return address.
 */
static enum step step_from_breakpoint(struct cursor *cursor, const struct rule *rule)
{
    struct machine_state caller, earlier = cursor->state;
    struct cursor trial = *cursor;

    if (!rule_apply(rule, &cursor->state, &trial.memory, &caller) ||
        classify_address(cursor, caller.registers.value[REGISTER_PC]) != NOT_A_RETURN_ADDRESS)
        return STEP_FAILED;
    earlier.registers.value[REGISTER_PC] -= ARCH_BREAKPOINT_ADVANCE;
    cursor_move_to(&trial, &earlier, false);

    const struct site *site = unwind_cache_site(cursor->cache, &trial.frame);
    if (site->is_inferred || !step_by_heuristic(&trial, site->rule) ||
        classify_address(cursor, trial.frame.address) != A_RETURN_ADDRESS)
        return STEP_FAILED;
    cursor_move_to(cursor, &trial.state, true);
    return STEP_TAKEN;
}

/* The vDSO is an ELF file like any other. */
static bool is_kernel_code(const struct module *module)
{
    return module && module->special && module->special != SPECIAL_VDSO;
}

static enum step step_from_kernel_code(struct cursor *cursor)
{
    struct machine_state caller;
    struct rule rule;

    if (!kernel_code_rule(&cursor->frame, &rule))
        return STEP_FAILED;
    if (cursor->frame.module->special != SPECIAL_UPROBES_TRAMPOLINE)
        return step_by_heuristic(cursor, &rule);
    if (!rule_apply(&rule, &cursor->state, &cursor->memory, &caller))
        return STEP_FAILED;
    /* The file has a nop where the call is, so this is more like an interruption than a call. */
    cursor_move_to(cursor, &caller, false);
    cursor->state.registers.value[REGISTER_SP] += stack_taken_after_probed_nop(&cursor->frame);
    return STEP_TAKEN;
}

/* Steps from the innermost frame of a thread that the kernel may be taking through a uprobe. */
static enum step step_from_uprobe(struct cursor *cursor, const struct rule *rule)
{
    const uint64_t taken =
        stack_taken_in_probed_nop(&cursor->frame, cursor->memory, stack_pointer(&cursor->state));

    if (!taken && step_from_breakpoint(cursor, rule))
        return STEP_TAKEN;
    cursor->state.registers.value[REGISTER_SP] += taken;

    const enum step outcome = step_by_rule(cursor, rule);
    if (taken)
        cursor->last_step = (union walk_rule){0};
    return outcome;
}

static enum step step_by_runtime(struct cursor *cursor)
{
    enum step outcome = STEP_FAILED;

    for (enum runtime_id id = 0; cursor->frame.kind == FRAME_ANONYMOUS && !outcome && id < RUNTIME_COUNT;
         id++) {
        const struct runtime_unwinder *runtime = unwind_cache_runtime(cursor->cache, id);

        if (runtime && runtime->step_from_generated_code)
            outcome = runtime->step_from_generated_code(cursor);
    }
    return outcome;
}

static enum step step(struct cursor *cursor, const struct site *site, bool is_innermost)
{
#if ARCH_HAS_LINK_REGISTER
    if (site->may_start_thread && is_new_thread(&cursor->state.registers))
        return STEP_AT_ROOT;
#endif
    if (site->step && site->rule && !site->rule->is_root)
        return site->step(cursor, site);
    if (site->rule && !site->is_inferred) {
        const bool may_be_at_breakpoint = ARCH_BREAKPOINT_ADVANCE && is_innermost &&
                                          cursor->request->copy->may_be_at_breakpoint &&
                                          !site->rule->is_root && !site->rule->is_signal;

        return (may_be_at_breakpoint ? step_from_uprobe : step_by_rule)(cursor, site->rule);
    }
    if (is_kernel_code(cursor->frame.module))
        return step_from_kernel_code(cursor);
    if (step_by_heuristic(cursor, site->rule) ||
        (ARCH_HAS_LINK_REGISTER ? step_by_link_register : step_from_frameless_leaf)(cursor, site) ||
        step_by_frame_pointer(cursor) || step_by_runtime(cursor) || jit_entry_step(cursor))
        return STEP_TAKEN;
    return step_by_stack_scan(cursor);
}

static enum stack_end explain_failure(const struct cursor *cursor, const struct site *site)
{
    if (!cursor->is_mapped)
        return STACK_NO_MAPPING;
    if (cursor->has_met_cycle)
        return STACK_BAD_RETURN_ADDRESS;
    if (module_is_uprobe_page(cursor->frame.module))
        return STACK_IN_UPROBE;
    if (cursor->memory.read_past_limit)
        return STACK_SIZE_LIMIT;
    if (site->rule && site->end_if_lost)
        return site->end_if_lost;
    if (site->rule && !site->is_inferred)
        return STACK_UNREADABLE;
    if (cursor->frame.kind == FRAME_ANONYMOUS)
        return STACK_GENERATED_CODE;
    return site->has_code ? STACK_NO_UNWIND_DATA : STACK_FILE_GONE;
}

/* A wrong rule may yield any word of the stack, even a secret, so only a plausible caller is reported. */
static enum stack_end check_caller(const struct cursor *cursor, const struct site *site)
{
    if (!cursor->is_mapped)
        return cursor->frame.address ? STACK_NO_MAPPING : STACK_BAD_RETURN_ADDRESS;
    if (cursor->frame.after_call && site->has_code && !site->is_return_address &&
        !has_plausible_caller(*cursor))
        return STACK_BAD_RETURN_ADDRESS;
    return STACK_WHOLE;
}

static bool step_generated_code(struct cursor *cursor, const struct site *site, struct runtime_frame *known)
{
    const struct unwind_request *request = cursor->request;

    return (cursor->frame.kind == FRAME_ANONYMOUS || site->is_inferred || site->is_watched) &&
           request->step_in_runtime && request->step_in_runtime(request->runtimes, cursor, known);
}

/* After a step from `bottom`. Without a rule, a step may need what is inside the frame. */
static void note_large_frame(const struct cursor *cursor, const struct site *site, uint64_t bottom,
                             enum step outcome)
{
    struct frame_extents *large = cursor->request->large_frames;
    struct frame_extent extent = {bottom, stack_pointer(&cursor->state), cursor->frame.address};

    if (large && outcome == STEP_FAILED && cursor->memory.read_past_limit)
        extent = (struct frame_extent){.bottom = bottom, .top = large->missed = cursor->memory.missed};
    if (extent.top >= bottom + LARGE_FRAME_SIZE && large && large->count < MAX_LARGE_FRAMES && site->rule &&
        !site->rule->is_signal)
        large->items[large->count++] = extent;
}

/* Moves to the caller, or sets `end`. If a runtime has a name for the cursor's `frame`, that gets it. */
static bool leave_frame(struct cursor *cursor, const struct site *site, bool is_innermost,
                        struct frame *frame, enum stack_end *end)
{
    const uint64_t bottom = stack_pointer(&cursor->state);
    struct runtime_frame known = {0};

    cursor->memory.read_past_limit = false;
    cursor->last_step = (union walk_rule){0};

    const enum step outcome = step_generated_code(cursor, site, &known)
                                  ? (known.end ? STEP_FAILED : STEP_TAKEN)
                                  : step(cursor, site, is_innermost);
    note_large_frame(cursor, site, bottom, outcome);
    if (known.named) {
        frame->kind = FRAME_NAMED;
        frame->offset = (uintptr_t)known.named;
    }
    if (outcome != STEP_TAKEN)
        *end = outcome == STEP_AT_ROOT                        ? STACK_WHOLE
               : known.end && !cursor->memory.read_past_limit ? known.end
                                                              : explain_failure(cursor, site);
    return outcome == STEP_TAKEN;
}

/* Walks up from the cursor, and counts the frames in `depth`. With no `frames` it only counts. */
static struct error *walk(struct cursor *cursor, uint32_t max_frames, uint32_t *depth, struct frames *frames,
                          enum stack_end *end)
{
    struct walk_rules *steps = frames ? cursor->request->steps : NULL;

    while (*depth < max_frames) {
        const struct site *site = unwind_cache_site(cursor->cache, &cursor->frame);

        if (*depth && (*end = check_caller(cursor, site))) {
            if (steps)
                TRY_ALLOC(VECTOR_PUSH(steps, (struct walk_step){.rule.base = WALK_IMPOSSIBLE}));
            return NULL;
        }
        if (site->is_synthetic)
            cursor->frame.after_call = 0;

        struct frame frame = cursor->frame;
        const bool goes_on = leave_frame(cursor, site, !(*depth)++, &frame, end);

        TRY_ALLOC((!frames || VECTOR_PUSH(frames, frame)) &&
                  (!steps || VECTOR_PUSH(steps, (struct walk_step){frame.address, cursor->last_step})));
        if (!goes_on)
            return NULL;
    }
    *end = STACK_DEPTH_LIMIT;
    return NULL;
}

/* For a walk that has ended in generated code: appends a gap and the frames above it, if any are certain. */
static struct error *append_outer_frames(const struct cursor *cursor, uint32_t depth, struct frames *frames)
{
    static const struct named_frame gap = {
        .frame.kind = FRAME_NAMED, .is_named = true, .physical.name = "[missing frames]"};
    const uint32_t max_frames = cursor->request->max_frames;
    struct cursor outer = *cursor;
    const bool has_skipped = jit_entry_skip(&outer);
    const struct frames known = has_skipped ? (struct frames){0} : jit_entry_recall(cursor);
    enum stack_end end;

    if ((!has_skipped && !known.count) || ++depth >= max_frames)
        return NULL;
    TRY_ALLOC(VECTOR_PUSH(frames, (struct frame){.kind = FRAME_NAMED, .offset = (uintptr_t)&gap}));
    for (size_t i = 0; i < MIN(known.count, max_frames - depth); i++)
        TRY_ALLOC(VECTOR_PUSH(frames, known.items[i]));
    if (!has_skipped)
        return NULL;

    const size_t first = frames->count;
    TRY(walk(&outer, max_frames, &depth, frames, &end));
    if (end == STACK_WHOLE)
        jit_entry_remember(cursor, frames->items + first, frames->count - first);
    return NULL;
}

/* Walks on past the depth limit. Beyond the copy, frames are assumed to be as dense as within it. */
static struct error *estimate_needed_limits(struct cursor *cursor, uint32_t depth, enum stack_end end)
{
    const struct unwind_request *request = cursor->request;
    const struct stack_copy *copy = request->copy;
    uint64_t frames;

    if (end == STACK_DEPTH_LIMIT)
        TRY(walk(cursor, depth + copy->size / (uint32_t)sizeof(uint64_t), &depth, NULL, &end));
    frames = depth;
    if (end == STACK_SIZE_LIMIT) {
        /* On a coroutine's stack, the thread's top may be any distance away. */
        const bool has_top = !copy->limit || (copy->beyond_limit && copy->beyond_limit < MOST_STACK_BYTES);

        /* Pages that were never touched count towards the limit, and are not in the copy. */
        const uint64_t span = (copy->limit ?: copy->top) - copy->registers.value[REGISTER_SP];
        const uint64_t covered = MAX(span <= MOST_STACK_BYTES ? span : 0, MAX(copy->size, 1));

        request->needs->bytes = (uint32_t)(covered + (has_top ? copy->beyond_limit : covered));
        frames = frames * request->needs->bytes / covered;
    }
    request->needs->frames = frames > request->max_frames ? (uint32_t)MIN(frames, UINT32_MAX) : 0;
    return NULL;
}

struct error *unwind(struct unwind_cache *cache, const struct unwind_request *request, struct frames *frames,
                     enum stack_end *end)
{
    struct cursor cursor = {
        .cache = cache, .request = request, .memory = {.copy = request->copy, .bytes = request->stack_bytes}};
    uint32_t depth = 0;

    cursor_move_to(&cursor, &(struct machine_state){.registers = request->copy->registers}, false);
    TRY(walk(&cursor, request->max_frames, &depth, frames, end));
    if (*end == STACK_GENERATED_CODE)
        TRY(append_outer_frames(&cursor, depth, frames));
    return request->needs ? estimate_needed_limits(&cursor, depth, *end) : NULL;
}
