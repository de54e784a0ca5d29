#include "unwind/code_walk.h"

#include "base/map.h"
#include "unwind/conventions.h"

enum {
    MAX_INSTRUCTIONS = 4096,
    MAX_QUEUED_PATHS = 128,
    MAX_HELPER_DEPTH = 4,
    WORD = 8,
};

static const struct formula unknown = {.base = BASE_UNKNOWN};

/* One control-flow path. Values are in terms of the registers where the walk began, or of `saved_sp`. */
struct path {
    uint64_t address;
    uint32_t calls;
    struct formula sp_at_call; /* at the latest call */
    struct formula saved_sp;   /* the word that SP has been loaded from. BASE_CFA stands for its value. */
    uint64_t stored_slots;     /* a slot_bit() for each word that a register has been moved to */
    struct formula values[REGISTER_PC];
    struct {
        struct formula slot;
        struct formula value;
    } pushed[REGISTER_PC];
};

struct walk {
    struct decoder *decoder;
    struct code code;
    struct frame_record *record; /* if not NULL, the walk ends as soon as it has found this */
    uint32_t helper_budget;      /* how many more instructions is_helper() may read */
    struct map helpers;          /* the addresses that it has approved */
    struct map visited;
    VECTOR(struct path) worklist;
    uint64_t window_address;
    size_t window_size;
    uint8_t window[1024];
};

static void walk_deinit(struct walk *walk)
{
    map_deinit(&walk->helpers);
    map_deinit(&walk->visited);
    free(walk->worklist.items);
}

static bool fetch(struct walk *walk, uint64_t address, struct instruction *instruction)
{
    uint64_t position = address - walk->window_address;

    if (position >= walk->window_size || walk->window_size - position < ARCH_LONGEST_INSTRUCTION) {
        walk->window_address = address;
        walk->window_size = walk->code.read(walk->code.source, address, walk->window, sizeof(walk->window));
        position = 0;
    }
    return decoder_decode(walk->decoder,
                          (struct bytes){walk->window + position, walk->window_size - position}, address,
                          instruction);
}

static struct formula plus(struct formula value, int64_t offset)
{
    value.offset += offset;
    return value.load || value.base == BASE_UNKNOWN ? unknown : value;
}

static struct formula word_at(struct formula address)
{
    address = plus(address, 0);
    address.load = true;
    return address;
}

static void store(struct path *path, int32_t reg, int64_t offset)
{
    if (reg >= 0 && path->pushed[reg].slot.base == BASE_UNKNOWN) {
        path->pushed[reg].slot = plus(path->values[REGISTER_SP], offset);
        path->pushed[reg].value = path->values[reg];
    }
}

static void load(struct path *path, int32_t reg, struct formula slot)
{
    if (reg < 0)
        return;
    /* What the walk itself pushed is not on the real stack yet. */
    if (path->pushed[reg].slot.base == slot.base && path->pushed[reg].slot.offset == slot.offset) {
        path->values[reg] = path->pushed[reg].value;
        path->pushed[reg].slot = unknown;
    } else {
        path->values[reg] = word_at(slot);
    }
}

static void push(struct path *path, int32_t reg)
{
    path->values[REGISTER_SP] = plus(path->values[REGISTER_SP], -WORD);
    store(path, reg, 0);
}

static void pop(struct path *path, int32_t reg)
{
    const struct formula slot = path->values[REGISTER_SP];

    path->values[REGISTER_SP] = plus(slot, WORD);
    load(path, reg, slot);
}

/* Slots share bits, which errs on the safe side. One that is not known may be any. */
static uint64_t slot_bit(struct formula slot)
{
    return slot.base == REGISTER_SP ? UINT64_C(1) << (uint64_t)slot.offset / WORD % 61 : UINT64_MAX;
}

/* Code that aligns its stack without a frame pointer keeps the old SP in another register, or in its frame.
 */
static struct formula restored_sp(struct path *path, const struct instruction *instruction)
{
    const struct formula slot = plus(path->values[REGISTER_SP], instruction->offset);

    if (instruction->move == MOVE_REGISTER)
        return plus(path->values[instruction->second_reg], instruction->offset);
    if (instruction->move != MOVE_FROM_STACK || slot.base != REGISTER_SP || slot.offset < 0 ||
        path->stored_slots & slot_bit(slot) || path->saved_sp.load)
        return unknown;
    path->saved_sp = word_at(slot);
    return (struct formula){.base = BASE_CFA};
}

/* Follows what an instruction does to the registers other than SP and FP. */
static void track_registers(struct path *path, const struct instruction *instruction)
{
    const uint32_t written = instruction->written & ~(1U << REGISTER_SP | 1U << REGISTER_FP);
    const struct formula value = instruction->move == MOVE_REGISTER
                                     ? plus(path->values[instruction->second_reg], instruction->offset)
                                     : unknown;

    if (instruction->move == MOVE_TO_STACK)
        path->stored_slots |= slot_bit(plus(path->values[REGISTER_SP], instruction->offset));
    for (uint32_t reg = 0; reg < REGISTER_PC; reg++)
        if (written >> reg & 1)
            path->values[reg] = value;
}

static void clobber_link_register(struct path *path)
{
#if ARCH_HAS_LINK_REGISTER
    path->values[REGISTER_RETURN] = unknown;
#else
    (void)path;
#endif
}

/* Where a return at the end of the path would go. */
static struct formula return_address(const struct path *path)
{
#if ARCH_HAS_LINK_REGISTER
    return path->values[REGISTER_RETURN];
#else
    return word_at(path->values[REGISTER_SP]);
#endif
}

static void queue_path(struct walk *walk, const struct path *path, uint64_t address)
{
    if (walk->worklist.count < MAX_QUEUED_PATHS && !map_get(&walk->visited, address) &&
        VECTOR_PUSH(&walk->worklist, *path))
        walk->worklist.items[walk->worklist.count - 1].address = address;
}

/*
 * After a call that never returns, the walk runs into the next function and finds that one's return. This can
 * be detected: the stack is aligned at every call, and is one word off at a function's entry. Or, with a link
 * register, the call has overwritten that, and the next function does not bring it back from the real stack.
 */
static bool is_aligned_like_last_call(const struct path *path, struct formula sp)
{
    return sp.base != path->sp_at_call.base || sp.base == BASE_UNKNOWN ||
           (sp.offset - path->sp_at_call.offset) % ARCH_STACK_ALIGNMENT == 0;
}

/*
 * Hand-written code calls its own subroutines with the stack in any state. Such a call needs no check, since
 * it is sure to return: each path of the callee ends in a return, and calls nothing but other helpers.
 */
static bool is_helper(struct walk *walk, uint64_t entry, uint32_t depth)
{
    SCOPED(map) struct map visited = {0};
    AUTO_VECTOR VECTOR(uint64_t) starts = { 0 };
    struct instruction instruction;
    bool returns = false;

    if (map_get(&walk->helpers, entry))
        return true;
    if (!walk->helper_budget || !entry || depth == MAX_HELPER_DEPTH || !VECTOR_PUSH(&starts, entry))
        return false;
    while (starts.count) {
        const uint64_t address = starts.items[--starts.count];

        if (map_get(&visited, address))
            continue;
        if (!walk->helper_budget || !map_put(&visited, address, walk) || !fetch(walk, address, &instruction))
            return false;
        walk->helper_budget--;

        const enum instruction_kind kind = instruction.kind;
        const uint64_t target = (uint64_t)instruction.operand;

        if (kind == INSTRUCTION_DEAD_END || kind == INSTRUCTION_JUMP_VIA_SLOT ||
            (kind == INSTRUCTION_CALL && !is_helper(walk, target, depth + 1)) ||
            ((kind == INSTRUCTION_JUMP || kind == INSTRUCTION_BRANCH) && !VECTOR_PUSH(&starts, target)) ||
            (kind != INSTRUCTION_JUMP && kind != INSTRUCTION_RETURN &&
             !VECTOR_PUSH(&starts, address + instruction.size)))
            return false;
        returns |= kind == INSTRUCTION_RETURN;
    }
    return returns && map_put(&walk->helpers, entry, walk);
}

static bool is_recoverable(struct formula value)
{
    return value.base != BASE_UNKNOWN && (value.base != REGISTER_SP || value.offset >= 0);
}

static bool is_true_return(const struct path *path)
{
    const struct formula cfa = plus(path->values[REGISTER_SP], ARCH_POPPED_BY_RETURN);

    if (ARCH_HAS_LINK_REGISTER && !is_recoverable(return_address(path)))
        return false;
    return cfa.base != BASE_UNKNOWN && (cfa.base != REGISTER_SP || cfa.offset > -ARCH_HAS_LINK_REGISTER) &&
           is_aligned_like_last_call(path, cfa);
}

/* Whether the instruction that the path has just passed tells where the frame record is. */
static bool shows_frame_record(const struct path *path, const struct instruction *instruction,
                               struct frame_record *record)
{
    const struct formula fp = path->values[REGISTER_FP];

    if (fp.load || (fp.base == REGISTER_FP && instruction->is_fp_relative))
        *record = (struct frame_record){fp, .exists = true};
    else if (!path->calls && instruction->kind == INSTRUCTION_FP_FROM_SP)
        *record = (struct frame_record){fp, .exists = false};
    else if (!path->calls && instruction->kind == INSTRUCTION_RETURN && fp.base == REGISTER_FP)
        *record = (struct frame_record){plus(path->values[REGISTER_SP], -WORD), .exists = false};
    else
        return false;
    return true;
}

/* Follows one path until it gets to where the walk ends (true), or dead-ends or is queued for later
 * (false). */
static bool follow(struct walk *walk, struct path *path)
{
    struct formula *sp = &path->values[REGISTER_SP], *fp = &path->values[REGISTER_FP];
    struct instruction instruction;

    while (walk->visited.count < MAX_INSTRUCTIONS && !map_get(&walk->visited, path->address) &&
           map_put(&walk->visited, path->address, walk) && fetch(walk, path->address, &instruction)) {
        path->address += instruction.size;
        track_registers(path, &instruction);
        switch (instruction.kind) {
        case INSTRUCTION_PLAIN:
            break;
        case INSTRUCTION_PUSH:
            push(path, instruction.reg);
            break;
        case INSTRUCTION_POP:
            pop(path, instruction.reg);
            break;
        case INSTRUCTION_ADD_TO_SP:
            *sp = plus(*sp, instruction.operand);
            break;
        case INSTRUCTION_SP_FROM_FP:
            *sp = plus(*fp, instruction.operand);
            break;
        case INSTRUCTION_FP_FROM_SP:
            *fp = plus(*sp, instruction.operand);
            break;
        case INSTRUCTION_LEAVE:
            *sp = plus(*fp, 0);
            pop(path, REGISTER_FP);
            break;
        case INSTRUCTION_CLOBBER_SP:
            *sp = walk->record ? unknown : restored_sp(path, &instruction);
            break;
        case INSTRUCTION_CLOBBER_FP:
            *fp = unknown;
            break;
        case INSTRUCTION_STORE:
            store(path, instruction.reg, instruction.offset);
            store(path, instruction.second_reg, instruction.offset + WORD);
            *sp = plus(*sp, instruction.operand);
            break;
        case INSTRUCTION_LOAD:
            load(path, instruction.reg, plus(*sp, instruction.offset));
            load(path, instruction.second_reg, plus(*sp, instruction.offset + WORD));
            *sp = plus(*sp, instruction.operand);
            break;
        case INSTRUCTION_CLOBBER_LINK:
            clobber_link_register(path);
            break;
        case INSTRUCTION_JUMP:
            path->address = (uint64_t)instruction.operand;
            break;
        case INSTRUCTION_BRANCH:
            queue_path(walk, path, (uint64_t)instruction.operand);
            break;
        case INSTRUCTION_CALL:
            if (is_helper(walk, (uint64_t)instruction.operand, 0))
                break;
            if (!walk->record && !is_aligned_like_last_call(path, *sp))
                return false;
            path->calls++;
            clobber_link_register(path);
            path->sp_at_call = *sp;
            queue_path(walk, path, path->address);
            return false;
        case INSTRUCTION_RETURN:
        case INSTRUCTION_JUMP_VIA_SLOT:
            return walk->record ? shows_frame_record(path, &instruction, walk->record) : is_true_return(path);
        case INSTRUCTION_DEAD_END:
            return false;
        }
        if (walk->record && shows_frame_record(path, &instruction, walk->record))
            return true;
    }
    return false;
}

/* Prefers the path with the fewest calls, since any of them may never return. */
static struct path take_fewest_calls(struct walk *walk)
{
    struct path *best = walk->worklist.items;

    VECTOR_FOR_EACH (path, &walk->worklist)
        if (path->calls < best->calls)
            best = path;

    const struct path taken = *best;
    *best = walk->worklist.items[--walk->worklist.count];
    return taken;
}

static const struct rule *to_rule(const struct path *path, struct arena *arena)
{
    struct restore restores[REGISTER_COUNT];
    struct rule rule = {.cfa = plus(path->values[REGISTER_SP], ARCH_POPPED_BY_RETURN), .restores = restores};

    /* A formula cannot add to what it loads, so the saved SP serves as the CFA. */
    if (path->saved_sp.load) {
        restores[rule.restore_count++] = (struct restore){REGISTER_SP, rule.cfa};
        rule.cfa = path->saved_sp;
    }
    for (uint32_t reg = 0; reg < REGISTER_PC; reg++) {
        const struct formula value = path->values[reg];

        if (reg != REGISTER_SP && reg != REGISTER_RETURN && (value.base != reg || value.load || value.offset))
            restores[rule.restore_count++] = (struct restore){reg, value};
    }
    restores[rule.restore_count++] = (struct restore){REGISTER_PC, return_address(path)};
    return rule_copy(&rule, arena);
}

static bool find_path(struct walk *walk, uint64_t address, bool after_call, struct path *path)
{
    *path = (struct path){.address = address, .sp_at_call.base = after_call ? REGISTER_SP : BASE_UNKNOWN};
    for (size_t reg = 0; reg < REGISTER_PC; reg++) {
        path->values[reg].base = (uint8_t)reg;
        path->pushed[reg].slot = unknown;
    }
    if (after_call)
        clobber_link_register(path);
    while (!follow(walk, path)) {
        if (!walk->worklist.count)
            return false;
        *path = take_fewest_calls(walk);
    }
    return true;
}

static size_t read_file(const void *program, uint64_t elf_address, void *buffer, size_t size)
{
    return object_read(program, elf_address, buffer, size);
}

struct code code_in_file(const struct object *program)
{
    return (struct code){read_file, program};
}

const struct rule *code_walk_rule(struct decoder *decoder, const struct object *program, uint64_t elf_address,
                                  bool after_call, struct arena *arena)
{
    SCOPED(walk) struct walk walk = {.decoder = decoder, .code = code_in_file(program)};
    struct path path;
    uint64_t callee;

    if (find_path(&walk, elf_address, after_call, &path))
        return to_rule(&path, arena);
    if (ARCH_HAS_LINK_REGISTER) /* the stack is always aligned */
        return NULL;

    /* Reading the callees takes longer, so it comes second. */
    map_deinit(&walk.visited);
    walk.helper_budget = 4 * MAX_INSTRUCTIONS;
    if (after_call && direct_call_target(program, elf_address, &callee) && is_helper(&walk, callee, 0))
        after_call = false;
    return find_path(&walk, elf_address, after_call, &path) ? to_rule(&path, arena) : NULL;
}

bool code_walk_frame_record(struct decoder *decoder, struct code code, uint64_t address,
                            struct frame_record *record)
{
    SCOPED(walk) struct walk walk = {.decoder = decoder, .code = code, .record = record};

    return find_path(&walk, address, false, &(struct path){0});
}
