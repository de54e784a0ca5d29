/*
 * LuaJIT. A trace runs in the interpreter's frame, with up to 1 KiB of spill slots below that. Frames of
 * earlier calls may linger in those, but they lead nowhere: on its way into a trace, the interpreter saves a
 * register in the word that had their outermost return address.
 */
#include "process/process_memory.h"
#include "unwind/jit_entry/search.h"

enum {
    LUAJIT_INTERPRETER_FRAME = 80,
    LUAJIT_SAVED_FP = 8, /* these three below the return address */
    LUAJIT_OUTER_FRAME = 40,
    LUAJIT_SAVED_PC = 48,
    LUAJIT_AREA_REACH = 512 << 10, /* areas of machine code have 64 KiB by default */
    LUAJIT_LARGEST_AREA = 64 << 20,
};

/* An area of machine code starts with the address of the next, and its own size. */
static bool is_in_mcode_area(uint32_t tid, uint64_t page)
{
    struct {
        uint64_t next;
        uint64_t size;
    } link;

    for (uint64_t distance = 0; distance < LUAJIT_AREA_REACH; distance += PAGE) {
        if (process_memory_read(tid, page - distance, &link, sizeof(link)) != sizeof(link))
            return false;
        if (link.size && link.size <= LUAJIT_LARGEST_AREA && (link.next | link.size) % PAGE == 0)
            return distance < link.size;
    }
    return false;
}

static bool has_luajit(const struct cursor *cursor)
{
    AUTO_VECTOR struct loaded_modules modules = {0};

    error_free(address_space_list(cursor->request->space, &modules));
    VECTOR_FOR_EACH (loaded, &modules)
        if (file_of(cursor, &loaded->start)->has_luajit)
            return true;
    return false;
}

static bool has_traces(const struct cursor *cursor, uint64_t page)
{
    return is_in_mcode_area(cursor->request->tid, page) && has_luajit(cursor);
}

/* The interpreter's frame has the address of a bytecode, and that of the coroutine's next such frame, if any,
 * with flags in its low bits. */
static bool is_above_interpreter(const struct search *search, const struct cursor *candidate)
{
    const uint64_t slot = stack_pointer(candidate) - WORD;
    struct stack_memory memory = candidate->memory;
    uint64_t pc, outer;

    (void)search;
    if (!stack_memory_read(&memory, slot - LUAJIT_SAVED_PC, &pc) || (int64_t)pc < PAGE ||
        pc % sizeof(uint32_t) || !stack_memory_read(&memory, slot - LUAJIT_OUTER_FRAME, &outer))
        return false;
    if (!outer)
        return true;

    const uint64_t outer_top = outer / WORD * WORD + LUAJIT_INTERPRETER_FRAME;
    const uint64_t reached =
        outer - slot < MOST_STACK_BYTES ? cursor_climb(*candidate, outer_top) : UINT64_MAX;
    return !reached || reached == outer_top;
}

enum finding luajit_find_entry(const struct cursor *cursor, struct cursor *entry)
{
    /* A trace has at least two words more than the interpreter. */
    uint64_t slot = stack_pointer(cursor) + LUAJIT_INTERPRETER_FRAME + WORD;
    const struct search search = {.from = slot,
                                  .to = slot + CHECKED_SPAN,
                                  .saved_fp = LUAJIT_SAVED_FP,
                                  .accepts = is_above_interpreter};
    const enum finding finding =
        cursor_page_passes(cursor, has_traces) ? search_entry(cursor, search, entry) : FOUND_NOTHING;

    /* A nearer return address is most likely stale, but may be that of code which we cannot unwind. */
    return finding && search_next_candidate(cursor, &(struct search){.to = stack_pointer(entry) - WORD},
                                            &slot, &(struct cursor){0})
               ? FOUND_OUTER_FRAME
               : finding;
}
