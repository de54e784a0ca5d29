/* Apart from arguments.c, so that the tools which only read files are linked without libbpf. */
#include "cli/arguments.h"

int tool_main(const struct command_line *line, int argc, char **argv, struct options *options,
              tool_function *tool)
{
    bool answered = false;
    struct error *error = arguments_parse(line, argc, argv, options, &options->target.command, &answered);
    const int status = error || answered ? conclude(options->tool, error) : session_main(options, tool);

    options_deinit(options);
    return status;
}
