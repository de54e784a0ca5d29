/* What a tool says on stderr while it runs. */
#pragma once

#include "base/macros.h"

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
