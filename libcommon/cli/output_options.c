#include "base/file.h"
#include "cli/arguments.h"
#include "cli/options.h"

enum {
    OPTION_FORMAT = 0x100,
};

struct error *choose_writer(struct options *options, const struct writer *writer)
{
    if (options->writer && options->writer != writer)
        return error_usage("the formats %s and %s were both asked for; keep one", options->writer->name,
                           writer->name);
    options->writer = writer;
    return NULL;
}

static struct error *settle(struct options *options)
{
    const char *path = options->output_path ?: "";

    if (options->quiet && options->verbose)
        return error_usage("-q and -v exclude each other; keep one");
    options->writer = writer_for_path(path) ?: options->writer ?: &text_writer;
    if (path_ends_with(path, ".json") || path_ends_with(path, ".pb.gz"))
        return error_usage("the format that %s asks for is not supported; use %s", path, writer_names);
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 'o':
        options->output_path = argument;
        return 0;
    case OPTION_FORMAT:
        if (!writer_named(argument))
            return arguments_check(state, error_usage("unknown format '%s'; use %s", argument, writer_names));
        return arguments_check(state, choose_writer(options, writer_named(argument)));
    case 'q':
        options->quiet = true;
        return 0;
    case 'v':
        options->verbose = true;
        return 0;
    case ARGP_KEY_END:
        return arguments_check(state, settle(options));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "Output:", SECTION_OUTPUT},
    {"output", 'o', "FILE", 0, "Write the report here; its ending can choose the format", 0},
    {"format", OPTION_FORMAT, "FORMAT", 0, "text (default) or folded", 0},
    {"quiet", 'q', NULL, 0, "Only errors and warnings on stderr", 0},
    {"verbose", 'v', NULL, 0, "Each cause of loss, and libbpf's log", 0},
    {0},
};

const struct argp output_options = {.options = table, .parser = parse};
