#include "session/console.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"

#define ERASE_LINE "\r\033[K"

struct console console_open(const char *tool, bool quiet)
{
    return (struct console){.tool = tool, .quiet = quiet, .is_terminal = isatty(STDERR_FILENO)};
}

__attribute__((format(printf, 3, 0))) static void print(struct console *console, const char *ending,
                                                        const char *format, va_list arguments)
{
    SCOPED(text) struct text line = {0};
    char *raw;

    if (console->quiet || vasprintf(&raw, format, arguments) < 0)
        return;
    text_append_escaped(&line, raw);
    free(raw);
    fprintf(stderr, "%s%s: %s%s", console->status_shown ? ERASE_LINE : "", console->tool, text_string(&line),
            ending);
    console->status_shown = *ending != '\n';
}

void console_say(struct console *console, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print(console, "\n", format, arguments);
    va_end(arguments);
}

void console_warn(struct console *console, const char *lines)
{
    console_clear_status(console);
    for (size_t length; (length = strcspn(lines, "\n")); lines += length + (lines[length] != '\0'))
        fprintf(stderr, "%s: warning: %.*s\n", console->tool, (int)length, lines);
}

void console_status(struct console *console, const char *format, ...)
{
    va_list arguments;

    /* A job in the background would write over the shell's prompt. */
    if (!console->is_terminal || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    va_start(arguments, format);
    print(console, "\r", format, arguments);
    va_end(arguments);
}

void console_clear_status(struct console *console)
{
    if (console->status_shown)
        fputs(ERASE_LINE, stderr);
    console->status_shown = false;
}
