#include "unwind/jit_entry.h"

#include "elf/elf_symbols.h"
#include "unwind/jit_entry/search.h"

static struct elf_range function_named(const struct object *program, const char *name)
{
    struct elf_symbol symbol;

    return elf_symbol_named(program, name, true, &symbol) ? (struct elf_range){symbol.value, symbol.size}
                                                          : (struct elf_range){0};
}

struct jit_file jit_file_read(const struct object *program)
{
    /* Unless PHP is built for the system's PCRE2, it has a copy with a prefix. */
    static const char *const matchers[] = {"pcre2_jit_match_8", "pcre2_jit_match_16", "pcre2_jit_match_32",
                                           "php_pcre2_jit_match"};
    struct jit_file file = {.has_luajit = function_named(program, "luaJIT_setmode").size};

    for (size_t i = 0; i < ARRAY_SIZE(matchers) && !file.pcre_match.size; i++)
        file.pcre_match = function_named(program, matchers[i]);
    if (function_named(program, "erts_schedule").size)
        file.beam_main = function_named(program, "process_main");
    return file;
}

static enum finding find_live_frame(const struct cursor *cursor, struct cursor *entry)
{
    if (cursor->frame.kind != FRAME_ANONYMOUS || !cursor->request->jit_entries)
        return FOUND_NOTHING;
    return pcre_find_entry(cursor, entry) ?: luajit_find_entry(cursor, entry);
}

bool jit_entry_step(struct cursor *cursor)
{
    struct cursor entry;

    if (find_live_frame(cursor, &entry) != FOUND_CALLER)
        return false;
    *cursor = entry;
    return true;
}

bool jit_entry_skip(struct cursor *cursor)
{
    struct cursor entry;

    if (!erlang_find_entry(cursor, &entry) && !find_live_frame(cursor, &entry))
        return false;
    *cursor = entry;
    return true;
}
