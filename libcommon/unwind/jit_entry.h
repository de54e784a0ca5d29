/*
 * Finds the native call that entered generated code which keeps no frame pointer: PCRE2's, LuaJIT's and
 * Erlang's, on x86-64.
 *
 * Its return address is somewhere up the stack. But so are those of calls long over, in words that the
 * generated code has not written, and they may unwind to the root just as well. Nothing on the stack tells
 * them apart. So there is no general search: each compiler has its own proof that a frame is live, and other
 * code is not crossed.
 */
#pragma once

#include "base/map.h"
#include "unwind/stack.h"

struct cursor;

/* What one file has of those compilers. All zeros is none. */
struct jit_file {
    struct elf_range {
        uint64_t start;
        uint64_t size;
    } pcre_match, beam_main;
    bool has_luajit;
};

/* What has been learnt of running processes. All zeros is an empty one. */
struct jit_entry_cache {
    struct map pages;      /* whose code is there */
    uint64_t since;        /* of those */
    struct map schedulers; /* by tid: the outer frames of Erlang's threads */
};

static inline void jit_entry_cache_deinit(struct jit_entry_cache *cache)
{
    map_deinit(&cache->pages);
    map_deinit_with_values(&cache->schedulers);
}

struct jit_file jit_file_read(const struct object *program);

/* Moves the cursor from generated code to its caller. False, and no move, if that is not certain. */
bool jit_entry_step(struct cursor *cursor);

/* Failing that, moves it to a frame further out that is certain, past any number that are not known. */
bool jit_entry_skip(struct cursor *cursor);

/*
 * Erlang's code runs on stacks of its own, so most copies lack the thread's outer frames. But those never
 * change. This remembers the frames that followed a jit_entry_skip() from `cursor`, if they are such.
 */
void jit_entry_remember(const struct cursor *cursor, const struct frame *frames, size_t count);

/* Returns a view of those of the cursor's thread, which may be empty. */
struct frames jit_entry_recall(const struct cursor *cursor);
