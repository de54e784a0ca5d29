#include "cli/arguments.h"
#include "cli/options.h"
#include "formats/output.h"

enum {
    OPTION_FORMAT = 0x100,
};

static struct error *choose_writer(struct options *options, const struct format *writer)
{
    if (options->format && options->format != writer)
        return error_usage("the formats %s and %s were both asked for; keep one", options->format->name,
                           writer->name);
    options->format = writer;
    return NULL;
}

static struct error *settle(struct options *options)
{
    const char *path = options->output_path ?: "";

    options->format = format_for_path(path) ?: options->format ?: options->default_format;
    options->shows_all_labels = options->format->has_all_labels && !options->has_label_keys;
    options->rotates = options->interval && strchr(path, '%');
    if (!options->format->is_binary)
        return NULL;
    options->naming.lines |= options->naming.inlines;
    if (options->interval && !options->rotates)
        return error_usage("a pprof file holds one interval; give -o a name with the time in it, as in "
                           "'cpu-%%Y%%m%%dT%%H%%M%%S.pb.gz'");
    if (output_path_is_stdout(options->output_path) && isatty(STDOUT_FILENO))
        return error_usage("pprof is not for a terminal; write it to a file, as with -o cpu.pb.gz");
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 'f':
        return arguments_check(state, choose_writer(options, &folded_format));
    case OPTION_FORMAT:
        if (!format_named(argument))
            return arguments_check(state, error_usage("unknown format '%s'; use %s", argument, writer_names));
        return arguments_check(state, choose_writer(options, format_named(argument)));
    case ARGP_KEY_END:
        return arguments_check(state, settle(options));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option table[] = {
    {"folded", 'f', NULL, 0, "One line per stack, for flamegraph.pl", SECTION_OUTPUT},
    {"format", OPTION_FORMAT, "FORMAT", 0, "text, folded, json or pprof", 0},
    {0},
};

const struct argp format_options = {.options = table, .parser = parse};
