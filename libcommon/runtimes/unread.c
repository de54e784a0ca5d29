#include "runtimes/unread.h"

static const struct {
    const char *name;
    enum jit_runtime compiler;
    const char *functions[5]; /* how the names of exported ones start; then NULL */
} languages[UNREAD_COUNT] = {
    [UNREAD_PERL] = {"Perl", JIT_NONE, {"Perl_runops_"}},
    [UNREAD_LUA] = {"Lua", JIT_LUAJIT, {"lua_pcall", "lua_cpcall", "lua_call", "lua_resume"}},
    [UNREAD_ERLANG] = {"Erlang", JIT_ERLANG, {"erts_"}},
};

enum unread_language unread_language_of(const struct named_frame *frame)
{
    for (enum unread_language language = UNREAD_NONE + 1; language < UNREAD_COUNT; language++) {
        if (frame->jit_runtime && frame->jit_runtime == languages[language].compiler)
            return language;
        for (const char *const *start = languages[language].functions; *start; start++)
            if (**start == frame->physical.name[0] && !frame->runtime &&
                has_prefix(frame->physical.name, *start))
                return language;
    }
    return UNREAD_NONE;
}

bool unread_language_may_generate(enum unread_language language, enum jit_runtime runtime)
{
    return language && (runtime == JIT_UNKNOWN || runtime == languages[language].compiler);
}

const char *unread_language_name(enum unread_language language)
{
    return languages[language].name;
}
