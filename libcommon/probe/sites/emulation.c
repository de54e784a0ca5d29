#include "probe/sites/emulation.h"

#include "elf/elf_symbols.h"
#include "probe/sites/mapped_sites.h"
#include "probe/types/calling.h"

enum {
    MAX_SKIPPED_BYTES = 48, /* less than the bits of `boundaries` */
    MAX_LOWERED = 4096,
    MAX_FUNCTION_SIZE = 1 << 16, /* that is searched for computed jumps */
    SHORT_REACH = 130,           /* of a short jump, from its start */
    CHUNK_SIZE = 1 << 16,
};

/* The move of all the probes at one entry. */
struct move {
    uint64_t entry;      /* an ELF address */
    uint64_t boundaries; /* a bit for the end of each skipped instruction, by its distance from the entry */
    uint32_t skipped;    /* 0 once the move is ruled out */
    uint32_t lowered;
};

/* The work on one file. */
struct mover {
    struct plan *plan;
    const struct module *module;
    bool reads_by_bytecode;
    struct decoder *decoder;
    VECTOR(struct move) moves; /* by their entries */
    uint8_t *buffer;           /* of CHUNK_SIZE bytes */
};

static void mover_deinit(struct mover *mover)
{
    decoder_free(mover->decoder);
    free(mover->moves.items);
    free(mover->buffer);
}

/* Valid until the next call. */
static struct bytes code_at(const struct mover *mover, uint64_t elf_address, uint64_t size)
{
    return (struct bytes){
        mover->buffer, object_read(mover->module->object, elf_address, mover->buffer, MIN(size, CHUNK_SIZE))};
}

static struct bytes rest_of(struct bytes code, size_t offset)
{
    return (struct bytes){code.data + offset, code.size - offset};
}

bool emulation_covers(const struct user_site *site)
{
    uint8_t code[ARCH_LONGEST_INSTRUCTION];

    return instruction_is_emulated((struct bytes){
        code, object_read(site->module->object, site->elf_address + site->skipped, code, sizeof(code))});
}

static bool is_in_file(const struct mover *mover, const struct attachment *site)
{
    return site->kind == ATTACH_UPROBE && site->user.module == mover->module;
}

/* Returns the registers that must not change before the probes at `entry`. */
static uint32_t registers_to_keep(const struct mover *mover, uint64_t entry, bool *may_lower)
{
    const struct plan *plan = mover->plan;
    uint32_t kept = ~scratch_registers();

    *may_lower = mover->reads_by_bytecode;
    for (size_t i = 0; !mover->reads_by_bytecode && i < ARCH_ARGUMENT_REGISTERS; i++)
        kept |= 1U << (calling_argument(i).terms[0].input - INPUT_REGISTER);
    for (size_t i = 0; i < plan->sites.count; i++) {
        const struct attachment *site = &plan->attachments.items[i];
        const struct probe_site *program = &plan->sites.items[i];

        if (!is_in_file(mover, site) || site->user.elf_address != entry)
            continue;
        /* The kernel takes the return address from the top of the stack. */
        *may_lower &= !site->is_return;
        for (uint32_t step = 0; !site->is_return && step < program->instruction_count; step++) {
            const struct vm_instruction *instruction = &plan->code.items[program->first_instruction + step];

            if (instruction->opcode == OP_INPUT && instruction->aux - INPUT_REGISTER < REGISTER_COUNT)
                kept |= 1U << (instruction->aux - INPUT_REGISTER);
        }
    }
    return kept;
}

/* Goes over what may be skipped. False if that does not end at an emulated instruction, which is `last`. */
static bool find_landing(const struct mover *mover, uint64_t size, struct move *move,
                         struct instruction *last)
{
    const struct bytes code = code_at(mover, move->entry, MIN(size, MAX_SKIPPED_BYTES));
    bool may_lower;
    const uint32_t kept = registers_to_keep(mover, move->entry, &may_lower);
    struct instruction_effect effect;

    while (decoder_decode(mover->decoder, rest_of(code, move->skipped), move->entry + move->skipped, last)) {
        /* Some kernels take a probe on a push for one at an entry, and the top of the stack for a caller. */
        if (instruction_is_emulated(rest_of(code, move->skipped)))
            return !move->lowered || last->kind != INSTRUCTION_PUSH;
        if (!instruction_is_skippable(rest_of(code, move->skipped), &effect) || effect.written & kept ||
            effect.lowered > (may_lower ? MAX_LOWERED - move->lowered : 0))
            return false;
        move->lowered += effect.lowered;
        move->skipped += last->size;
        move->boundaries |= UINT64_C(1) << move->skipped;
    }
    return false;
}

/* Whether code that goes to `target` would hit the moved probe without having passed the entry. */
static bool is_entered_at(const struct move *move, uint64_t target)
{
    return target - move->entry <= move->skipped && move->boundaries >> (target - move->entry) & 1;
}

/*
 * Looks for short jumps and computed ones. A jump table never leads to before the function's first push,
 * since the stack would not be as deep there as at the jump.
 */
static bool is_entered_from_within(const struct mover *mover, const struct move *move, uint64_t size,
                                   bool lands_on_push)
{
    const uint64_t searched = lands_on_push ? MIN(size, move->skipped + SHORT_REACH) : size;
    const struct bytes code = code_at(mover, move->entry, searched + ARCH_LONGEST_INSTRUCTION);
    struct instruction instruction;

    if (searched > MAX_FUNCTION_SIZE)
        return true;
    for (size_t at = 0; at < searched; at += instruction.size) {
        if (!decoder_decode(mover->decoder, rest_of(code, at), move->entry + at, &instruction) ||
            (instruction.kind == INSTRUCTION_DEAD_END && !lands_on_push))
            return true;
        if ((instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_BRANCH) &&
            is_entered_at(move, (uint64_t)instruction.operand))
            return true;
    }
    return false;
}

/* Where the neighbours' instructions start is not known, so any bytes that look like a short jump count. */
static bool is_entered_from(const struct mover *mover, const struct move *move, uint64_t elf_address)
{
    const struct bytes code = code_at(mover, elf_address, SHORT_REACH);
    int64_t target;

    for (size_t at = 0; next_possible_jump(code, true, &at, &target);)
        if (is_entered_at(move, elf_address + (uint64_t)target))
            return true;
    return false;
}

static struct error *propose_move(struct mover *mover, const struct user_site *site)
{
    struct move move = {.entry = site->elf_address};
    struct instruction landing;

    if (!site->is_at_entry || site->is_go || site->elf_address != site->function_start ||
        emulation_covers(site))
        return NULL;
    if (!mover->decoder)
        TRY(decoder_new(&mover->decoder));
    if (find_landing(mover, site->function_size, &move, &landing) &&
        !is_entered_from_within(mover, &move, site->function_size, landing.kind == INSTRUCTION_PUSH) &&
        !is_entered_from(mover, &move, move.entry - SHORT_REACH) &&
        !is_entered_from(mover, &move, move.entry + site->function_size))
        TRY_ALLOC(VECTOR_PUSH(&mover->moves, move));
    return NULL;
}

/* Returns how many moves start before `elf_address`. */
static size_t moves_before(const struct mover *mover, uint64_t elf_address)
{
    size_t low = 0;

    for (size_t high = mover->moves.count; low < high;) {
        const size_t middle = (low + high) / 2;

        if (mover->moves.items[middle].entry < elf_address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void rule_out_moves_over(const struct mover *mover, uint64_t target)
{
    for (size_t i = moves_before(mover, target);
         i-- && target - mover->moves.items[i].entry <= MAX_SKIPPED_BYTES;)
        if (is_entered_at(&mover->moves.items[i], target))
            mover->moves.items[i].skipped = 0;
}

/* Assembly shares code between functions: glibc's mempcpy jumps to the second instruction of memmove. */
static void heed_long_jumps(const struct mover *mover, const GElf_Phdr *segment)
{
    for (uint64_t done = 0; done < segment->p_filesz; done += CHUNK_SIZE - ARCH_LONGEST_INSTRUCTION) {
        const struct bytes code = code_at(mover, segment->p_vaddr + done, CHUNK_SIZE);
        int64_t target;

        if (!code.size) {
            VECTOR_FOR_EACH (move, &mover->moves)
                move->skipped = 0;
            return;
        }
        for (size_t at = 0; next_possible_jump(code, false, &at, &target);)
            rule_out_moves_over(mover, segment->p_vaddr + done + (uint64_t)target);
    }
}

static void heed_other_entries(const struct mover *mover)
{
    const struct object *object = mover->module->object;

    for (enum elf_table table = ELF_SYMTAB; table <= ELF_DYNSYM; table++) {
        struct elf_symbol_iterator symbols = elf_symbols(object, table);

        for (struct elf_symbol symbol; elf_symbols_next(&symbols, &symbol);)
            rule_out_moves_over(mover, symbol.value);
    }
    VECTOR_FOR_EACH (segment, &object->segments)
        if (segment_is_code(segment))
            heed_long_jumps(mover, segment);
    /* Nor may a probe overtake another, or their events would change places. */
    VECTOR_FOR_EACH (site, &mover->plan->attachments)
        if (is_in_file(mover, site))
            rule_out_moves_over(mover, site->user.elf_address);
}

static int by_entry(const void *left, const void *right)
{
    return COMPARE(((const struct move *)left)->entry, ((const struct move *)right)->entry);
}

static struct error *move_in_file(struct plan *plan, const struct module *module, bool reads_by_bytecode)
{
    SCOPED(mover)
    struct mover mover = {.plan = plan, .module = module, .reads_by_bytecode = reads_by_bytecode};

    TRY_ALLOC(mover.buffer = malloc(CHUNK_SIZE));
    VECTOR_FOR_EACH (site, &plan->attachments)
        if (is_in_file(&mover, site))
            TRY(propose_move(&mover, &site->user));
    if (!mover.moves.count)
        return NULL;
    VECTOR_SORT(&mover.moves, by_entry);
    heed_other_entries(&mover);
    for (size_t i = 0; i < plan->sites.count; i++) {
        struct attachment *site = &plan->attachments.items[i];
        const size_t before = is_in_file(&mover, site) ? moves_before(&mover, site->user.elf_address + 1) : 0;
        const struct move *move = before ? &mover.moves.items[before - 1] : NULL;

        if (!move || move->entry != site->user.elf_address || !move->skipped)
            continue;
        site->user.skipped = move->skipped;
        site->user.first_bytes = bytes_at_site(&site->user);
        if (!site->is_return)
            plan->sites.items[i].move = (struct probe_move){(uint16_t)move->skipped, (uint16_t)move->lowered};
    }
    return NULL;
}

struct error *emulation_move_probes(struct plan *plan, bool reads_by_bytecode)
{
    VECTOR_FOR_EACH (site, &plan->attachments) {
        const struct attachment *first = plan->attachments.items;

        while (first->user.module != site->user.module)
            first++;
        if (site->kind == ATTACH_UPROBE && site == first)
            TRY(move_in_file(plan, site->user.module, reads_by_bytecode));
    }
    return NULL;
}
