#include "cli/tool_names.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

static bool follows(const char *prose, const char *place, const char *before)
{
    return (size_t)(place - prose) >= strlen(before) && has_prefix(place - strlen(before), before);
}

/* "trace" and "profile" are also words.
 * A command has a flag, or is an example or the usage. */
static bool is_command(const char *prose, const char *place)
{
    static const char *const tools[] = {"offcputime ", "profile ",   "stackbuildid ", "stackcount ",
                                        "symbolize ",  "symupload ", "trace "};

    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (has_prefix(place, tools[i]) && follows(prose, place, " "))
            return place[strlen(tools[i])] == '-' || follows(prose, place, "\n  ") ||
                   follows(prose, place, "as in: ") || has_prefix(place + strlen(tools[i]), "[OPTION");
    return false;
}

void append_with_tool_names(struct text *text, const char *tool, const char *prose)
{
    const char *run_as = program_invocation_short_name;
    const size_t prefix_length = path_ends_with(run_as, tool) ? strlen(run_as) - strlen(tool) : 0;

    for (const char *place = prose; *place; place++) {
        if (prefix_length && is_command(prose, place))
            text_append_escaped_bytes(text, run_as, prefix_length);
        text_append_bytes(text, place, 1);
    }
}
