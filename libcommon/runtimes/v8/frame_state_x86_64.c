/*
 * Follows the code, breadth first, until it makes a frame, drops one, or leaves without.
 *
 * unwind/code_walk.c cannot do that here: V8's callees pop their arguments, and the interpreter's handlers
 * address a frame that is not theirs.
 */
#include "runtimes/v8/frame_state.h"

enum {
    MAX_INSTRUCTIONS = 512,
    MAX_PATHS = 32,
    WORD = sizeof(uint64_t),
    NO_REGISTER = -1,
};

struct path {
    uint64_t address;
    int64_t sp; /* from where it was at the start */
    bool has_lost_sp;
    int32_t last_pushed;
    int32_t first_popped;
    int64_t popped_from;
};

struct walk {
    struct decoder *decoder;
    struct code code;
    struct path paths[MAX_PATHS];
    size_t path_count;
    size_t instruction_count;
    struct frame_state at_computed_jump; /* the first */
};

static void queue_path(struct walk *walk, struct path path, uint64_t address)
{
    for (size_t i = 0; i < walk->path_count; i++)
        if (walk->paths[i].address == address)
            return;
    path.address = address;
    if (walk->path_count < MAX_PATHS)
        walk->paths[walk->path_count++] = path;
}

/* At the end of the path, the return address is at the top of the stack. */
static struct frame_state frameless(const struct path *path)
{
    if (path->last_pushed != NO_REGISTER && path->last_pushed == path->first_popped)
        return (struct frame_state){RETURN_ON_STACK, (uint32_t)path->popped_from};
    if (!path->has_lost_sp && path->sp >= 0)
        return (struct frame_state){RETURN_ON_STACK, (uint32_t)path->sp};
    if (path->last_pushed != NO_REGISTER)
        return (struct frame_state){RETURN_IN_REGISTER, (uint32_t)path->last_pushed};
    return (struct frame_state){RETURN_UNKNOWN, 0};
}

static void pop(struct path *path, int32_t reg)
{
    if (path->first_popped == NO_REGISTER && !path->has_lost_sp && path->sp >= 0) {
        path->first_popped = reg;
        path->popped_from = path->sp;
    }
    path->sp += WORD;
}

/* Returns none if the path ends without an answer. */
static struct frame_state follow(struct walk *walk, struct path path)
{
    const struct frame_state none = {0}, owns_frame = {OWNS_FRAME, 0};
    uint8_t window[256];
    struct bytes rest = {0};
    struct instruction instruction;

    while (walk->instruction_count < MAX_INSTRUCTIONS) {
        if (rest.size < ARCH_LONGEST_INSTRUCTION)
            rest = (struct bytes){window,
                                  walk->code.read(walk->code.source, path.address, window, sizeof(window))};
        if (!decoder_decode(walk->decoder, rest, path.address, &instruction))
            break;
        walk->instruction_count++;
        path.address += instruction.size;
        switch (instruction.kind) {
        case INSTRUCTION_PUSH:
            if (instruction.reg == REGISTER_FP)
                return frameless(&path);
            path.last_pushed = instruction.reg;
            path.sp -= WORD;
            break;
        case INSTRUCTION_FP_FROM_SP: /* just after that push */
            return (struct frame_state){RETURN_ON_STACK, WORD};
        case INSTRUCTION_RETURN:
            return frameless(&path);
        case INSTRUCTION_POP:
            if (instruction.reg == REGISTER_FP)
                return owns_frame;
            pop(&path, instruction.reg);
            break;
        case INSTRUCTION_SP_FROM_FP:
        case INSTRUCTION_LEAVE:
        case INSTRUCTION_CLOBBER_FP:
            return owns_frame;
        case INSTRUCTION_ADD_TO_SP:
            path.sp += instruction.operand;
            break;
        case INSTRUCTION_CLOBBER_SP:
            path.has_lost_sp = true;
            break;
        case INSTRUCTION_BRANCH:
            queue_path(walk, path, (uint64_t)instruction.operand);
            break;
        case INSTRUCTION_JUMP:
        case INSTRUCTION_CALL: /* which may never return, so other paths go first */
            queue_path(walk, path,
                       instruction.kind == INSTRUCTION_CALL ? path.address : (uint64_t)instruction.operand);
            return none;
        case INSTRUCTION_DEAD_END:
        case INSTRUCTION_JUMP_VIA_SLOT:
            /* Not a trap, but `jmp`, with or without a REX prefix. */
            if (!walk->at_computed_jump.kind && (rest.data[0] == 0xff || rest.data[0] >> 4 == 4))
                walk->at_computed_jump = frameless(&path);
            return none;
        default:
            break;
        }
        rest = (struct bytes){rest.data + instruction.size, rest.size - instruction.size};
    }
    return none;
}

struct frame_state v8_frame_state(struct decoder *decoder, struct code code, uint64_t address, bool is_stub)
{
    struct walk walk = {.decoder = decoder, .code = code};

    queue_path(&walk, (struct path){.last_pushed = NO_REGISTER, .first_popped = NO_REGISTER}, address);
    for (size_t i = 0; i < walk.path_count; i++) {
        const struct frame_state state = follow(&walk, walk.paths[i]);

        if (state.kind)
            return state;
    }
    if (!walk.instruction_count)
        return (struct frame_state){0};
    /* Code that only loops, or throws, has a frame. */
    return is_stub && walk.at_computed_jump.kind ? walk.at_computed_jump
                                                 : (struct frame_state){OWNS_FRAME, 0};
}
