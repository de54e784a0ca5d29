/* The interpreters whose own frames we do not read, each known by the symbols in its stacks. */
#pragma once

#include "runtimes/jit_runtime.h"
#include "symbols/symbolizer.h"

enum unread_language {
    UNREAD_NONE,
    UNREAD_PERL,
    UNREAD_LUA, /* LuaJIT too */
    UNREAD_ERLANG,
    UNREAD_COUNT,
};

/* Returns the language that a frame shows to be running: its interpreter's function, or its generated code.
 */
enum unread_language unread_language_of(const struct named_frame *frame);

/* Whether generated code that is put down to `runtime` may be that language's. */
bool unread_language_may_generate(enum unread_language language, enum jit_runtime runtime);

const char *unread_language_name(enum unread_language language);
