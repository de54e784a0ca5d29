#include "session/console.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/file.h"

#define EXIT_USAGE 2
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

void append_with_prefix(struct text *text, const char *tool, const char *prose)
{
    static const char mark[] = "{prefix}";
    const char *run_as = program_invocation_short_name;
    const size_t prefix_length = path_ends_with(run_as, tool) ? strlen(run_as) - strlen(tool) : 0;

    for (const char *found; (found = strstr(prose, mark)); prose = found + strlen(mark)) {
        text_append_bytes(text, prose, (size_t)(found - prose));
        text_append_escaped_bytes(text, run_as, prefix_length);
    }
    text_append(text, prose);
}

int conclude(const char *tool, struct error *error)
{
    AUTO(error) struct error *owned = error;
    SCOPED(text) struct text escaped = {0}, line = {0};

    /* Whoever closed the pipe has had all that they wanted. */
    if (!owned || owned->code == EPIPE)
        return EXIT_SUCCESS;
    text_append_escaped(&escaped, owned->message);
    if (owned->code == EMFILE && !strstr(owned->message, "; "))
        text_append(&escaped, "; raise `ulimit -n`");

    /* What comes before the advice may quote the user. */
    const char *message = text_string(&escaped), *advice = strstr(message, "; ") ?: strchr(message, '\0');
    text_append_bytes(&line, message, (size_t)(advice - message));
    append_with_prefix(&line, tool, advice);
    fprintf(stderr, "%s: %s\n%s", tool, escaped.failed || line.failed ? "out of memory" : text_string(&line),
            owned->excerpt ?: "");
    return owned->usage ? EXIT_USAGE : EXIT_FAILURE;
}
