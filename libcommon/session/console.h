/* What a tool says on stderr while it runs. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct console {
    const char *tool;
    bool quiet;
    bool is_terminal;
    bool status_shown;
};

struct console console_open(const char *tool, bool quiet);

/* Prints "TOOL: " and a line, which may hold text from a traced program. */
void console_say(struct console *console, const char *format, ...) PRINTF_LIKE(2);

/* Prints each of `lines`, which are safe already, as a warning; also when quiet. */
void console_warn(struct console *console, const char *lines);

/* On a terminal, shows a line that the next one replaces. */
void console_status(struct console *console, const char *format, ...) PRINTF_LIKE(2);
void console_clear_status(struct console *console);

/* Says what went wrong, if anything did, on stderr. Consumes `error`, and returns the exit status for it. */
int conclude(const char *tool, struct error *error);

/*
 * Appends `prose`, with each {prefix} replaced by what precedes `tool` in the name that it was run by.
 *
 * The tools may be installed with a prefix, as in ws-profile. So a command that is suggested in the examples
 * of --help, or after the "; " of an error, is written "{prefix}trace --list". The name that starts each
 * message stays plain, for the scripts that look for it.
 */
void append_with_prefix(struct text *text, const char *tool, const char *prose);
