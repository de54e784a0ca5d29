/* The options that say where the report goes, and in which format. */
#include "cli/options.h"

static error_t parse_output(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 'o':
        options->output_path = argument;
        return 0;
    case 'q':
        options->quiet = true;
        return 0;
    case 'v':
        options->verbose = options->shows_libbpf_log = true;
        return 0;
    case ARGP_KEY_END:
        if (options->quiet && options->shows_libbpf_log)
            return arguments_check(state, error_usage("-q and -v exclude each other; keep one"));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option output_table[] = {
    {NULL, 0, NULL, 0, "Output:", SECTION_OUTPUT},
    {"output", 'o', "FILE", 0, "Write the report here; its ending can choose the format", 0},
    {"quiet", 'q', NULL, 0, "Only errors and warnings on stderr", 0},
    {0},
};

static const struct argp_option verbose_table[] = {
    {"verbose", 'v', NULL, 0, "Each cause of loss, and libbpf's log", SECTION_OUTPUT}, {0}};

const struct argp output_options = {.options = output_table, .parser = parse_output};
const struct argp verbose_option = {.options = verbose_table, .parser = parse_output};

enum {
    OPTION_FORMAT = 0x100,
};

static struct error *choose_format(struct options *options, const char *name)
{
    const struct format *format = format_named(name);
    SCOPED(text) struct text names = {0};

    format_list_names(&names);
    if (!format)
        return error_usage("unknown format '%s'; use %s", name, text_string(&names));
    if (options->format && options->format != format)
        return error_usage("the formats %s and %s were both asked for; keep one", options->format->name,
                           name);
    options->format = format;
    return NULL;
}

static struct error *resolve_format(struct options *options)
{
    const char *path = options->output_path ?: "";
    const struct format *format = format_for_path(path) ?: options->format ?: options->default_format;

    options->format = format;
    options->shows_all_labels = format->has_all_labels && !options->has_label_keys;
    options->rotates = options->interval && strchr(path, '%');
    if (!format->is_binary)
        return NULL;
    options->naming.lines |= options->naming.inlines;
    if (options->interval && !options->rotates)
        return error_usage("a %s file holds one interval; give -o a name with the time in it, as in "
                           "'cpu-%%Y%%m%%dT%%H%%M%%S%s'",
                           format->name, format->extensions[0]);
    if (output_path_is_stdout(options->output_path) && isatty(STDOUT_FILENO))
        return error_usage("%s is not for a terminal; write it to a file, as with -o cpu%s", format->name,
                           format->extensions[0]);
    return NULL;
}

static error_t parse_format(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 'f':
    case OPTION_FORMAT:
        return arguments_check(state, choose_format(options, key == 'f' ? folded_format.name : argument));
    case ARGP_KEY_END:
        return arguments_check(state, resolve_format(options));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option format_table[] = {
    {"folded", 'f', NULL, 0, "One line per stack, for flamegraph.pl", SECTION_OUTPUT},
    {"format", OPTION_FORMAT, "FORMAT", 0, "", 0},
    {0},
};

/* argp frees the result, unless it is `text`. */
static char *list_formats(int key, const char *text, void *input __attribute__((unused)))
{
    struct text names = {0};

    if (key != OPTION_FORMAT)
        return (char *)text;
    format_list_names(&names);
    return names.chars.items;
}

const struct argp format_options = {
    .options = format_table, .parser = parse_format, .help_filter = list_formats};
