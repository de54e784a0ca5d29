/*
 * PCRE2. pcre2_jit_match() has a struct jit_arguments in its frame, and the generated code keeps the address
 * of that in a callee-saved register. Such a register cannot be left over from a call that has returned.
 */
#include "process/process_memory.h"
#include "unwind/jit_entry/search.h"

enum {
    PCRE_REACH = 128 << 10, /* generated code has up to 64 KiB of locals */
    PCRE_CHUNK = 64 << 10,  /* of executable memory */
    PCRE_MACHINE_STACK = 32 << 10,
    PCRE_MOST_SAVED = 6,    /* registers */
    PCRE_SAVED_FP = 40,     /* below the return address */
    PCRE_ARGUMENTS_STR = 8, /* in its struct jit_arguments, which goes on with `begin` and `end` */
};

/* Of %rbx, %r15, %r14, %r13, %rbp and perhaps %r12; and the reverse, with a return. */
static const uint8_t pushes[] = {0x53, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x55, 0x41, 0x54};
static const uint8_t pops[] = {0x41, 0x5c, 0x5d, 0x41, 0x5d, 0x41, 0x5e, 0x41, 0x5f, 0x5b, 0xc3};
static const uint8_t sizes[PCRE_MOST_SAVED + 1] = {0, 1, 3, 5, 7, 8, 10}; /* of the first so many */

static bool is_pcre_arguments(struct stack_memory memory, uint64_t address)
{
    uint64_t str, begin, end;

    return stack_memory_read(&memory, address + PCRE_ARGUMENTS_STR, &str) &&
           stack_memory_read(&memory, address + PCRE_ARGUMENTS_STR + WORD, &begin) &&
           stack_memory_read(&memory, address + PCRE_ARGUMENTS_STR + 2 * (uint64_t)WORD, &end) &&
           begin <= str && str <= end;
}

static bool is_in_pcre(const struct search *search, const struct cursor *candidate)
{
    (void)search;
    return file_of(candidate, &candidate->frame)->pcre_match.size;
}

static bool is_pcre_entry(const struct search *search, const struct cursor *candidate)
{
    const struct elf_range match = file_of(candidate, &candidate->frame)->pcre_match;
    struct cursor owner = *candidate;

    if (!match.size)
        return false;
    /* Given no stack for backtracking, it goes through a static function that has one in its frame. */
    if (!frame_is_in(&owner.frame, match) &&
        !(cursor_step_up(&owner) && stack_pointer(&owner) - stack_pointer(candidate) > PCRE_MACHINE_STACK &&
          owner.frame.module == candidate->frame.module && frame_is_in(&owner.frame, match) &&
          frame_callee(&owner.frame)))
        return false;
    return stack_pointer(&owner) <= search->arguments && cursor_step_up(&owner) &&
           search->arguments < stack_pointer(&owner);
}

static bool follows_pcre_prologue(const struct cursor *cursor, uint64_t page)
{
    uint8_t code[PAGE];

    for (uint64_t distance = 0; distance <= PCRE_CHUNK; distance += PAGE) {
        if (process_memory_read(cursor->request->tid, page - distance, code, PAGE) != PAGE)
            return false;
        if (memmem(code, PAGE, pushes, sizes[PCRE_MOST_SAVED - 1]))
            return true;
    }
    return false;
}

/* A callout may be another compiler's code, and leave the registers alone. Then a return address in the
 * pattern's code lies in between. */
static bool may_be_in_callout(const struct cursor *cursor, const struct cursor *entry)
{
    struct stack_memory memory = cursor->memory;
    struct frame frame;

    for (uint64_t slot = stack_pointer(cursor) | WORD, word; slot < stack_pointer(entry);
         slot += ARCH_STACK_ALIGNMENT)
        if (stack_memory_read(&memory, slot, &word) && cursor_locate(cursor, word, true, &frame) &&
            frame.kind == FRAME_ANONYMOUS && word / PAGE != cursor->frame.address / PAGE)
            return !cursor_page_passes(cursor, follows_pcre_prologue);
    return false;
}

/* Whether the frame's code is among the pushes or the pops of PCRE's, with that many words on the stack. */
static bool is_saving_registers(const struct cursor *cursor, size_t words)
{
    const size_t size = MAX(sizes[words], sizes[PCRE_MOST_SAVED - 1]);
    const uint64_t pc = cursor->frame.address;
    uint8_t code[sizeof(pops)];

    return (process_memory_read(cursor->request->tid, pc - sizes[words], code, size) == size &&
            !memcmp(code, pushes, size)) ||
           (process_memory_read(cursor->request->tid, pc + sizes[words] - size, code, size + 1) == size + 1 &&
            !memcmp(code, pops + sizeof(pushes) - size, size + 1));
}

/* No register has the arguments in the prologue or the epilogue. But there the code tells the frame's size.
 */
static bool find_pcre_entry_by_code(const struct cursor *cursor, struct cursor *entry)
{
    for (size_t words = 1; words <= PCRE_MOST_SAVED && !cursor->frame.after_call; words++) {
        const bool has_saved_fp = words * WORD >= PCRE_SAVED_FP;
        const struct search search = {.saved_fp = has_saved_fp ? PCRE_SAVED_FP : 0, .accepts = is_in_pcre};

        if (!search_candidate_at(cursor, &search, stack_pointer(cursor) + words * WORD, entry) ||
            !is_saving_registers(cursor, words))
            continue;
        if (!has_saved_fp) {
            entry->state.registers.value[REGISTER_FP] = cursor->state.registers.value[REGISTER_FP];
            entry->state.unknown &= ~(1ULL << REGISTER_FP);
        }
        return true;
    }
    return false;
}

enum finding pcre_find_entry(const struct cursor *cursor, struct cursor *entry)
{
    static const uint8_t callee_saved[] = {REGISTER_FP,  REGISTER_BX,  REGISTER_R12,
                                           REGISTER_R13, REGISTER_R14, REGISTER_R15};
    struct search search = {
        .from = stack_pointer(cursor), .saved_fp = PCRE_SAVED_FP, .accepts = is_pcre_entry};

    for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++) {
        if (!machine_state_get(&cursor->state, callee_saved[i], &search.arguments) ||
            search.arguments - search.from > PCRE_REACH ||
            !is_pcre_arguments(cursor->memory, search.arguments))
            continue;
        search.to = search.arguments;

        const enum finding finding = search_entry(cursor, search, entry);
        if (finding)
            return may_be_in_callout(cursor, entry) ? FOUND_OUTER_FRAME : finding;
    }
    return find_pcre_entry_by_code(cursor, entry) ? FOUND_CALLER : FOUND_NOTHING;
}
