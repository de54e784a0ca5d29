/* The options that say where the report goes, and in which format. */
#include <strings.h>

#include "cli/invocation.h"
#include "cli/options.h"

enum {
    OPTION_OUTPUT = 0x100,
};

static error_t parse_output(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 'o':
    case OPTION_OUTPUT:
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

static const struct argp_option long_output_table[] = {
    {NULL, 0, NULL, 0, "Output:", SECTION_OUTPUT},
    {"output", OPTION_OUTPUT, "FILE", 0, "Write the report here; its ending can choose the format", 0},
    {"quiet", 'q', NULL, 0, "Only errors and warnings on stderr", 0},
    {0},
};

static const struct argp_option verbose_table[] = {
    {"verbose", 'v', NULL, 0, "Each cause of loss, and libbpf's log", SECTION_OUTPUT}, {0}};

const struct argp output_options = {.options = output_table, .parser = parse_output};
const struct argp long_output_options = {.options = long_output_table, .parser = parse_output};
const struct argp verbose_option = {.options = verbose_table, .parser = parse_output};

enum {
    OPTION_FORMAT = 0x100,
    OPTION_TOP,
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

void ignore_ending(struct options *options, const char *why)
{
    struct console console = console_open(options->tool, options->quiet);
    SCOPED(text) struct text line = {0};

    if (!options->format_is_by_ending)
        return;
    text_printf(&line, "%s, so the file will be %s, whatever its name", why, options->default_format->name);
    console_warn(&console, text_string(&line));
    options->format = options->default_format;
    options->format_is_by_ending = options->shows_all_labels = false;
}

/* For a name that chooses no format, but whose reader would expect one. */
static void warn_of_ending(const struct options *options)
{
    static const char *const endings[] = {".png", ".jpg", ".pdf", ".gz", ".htm", ".html", ".svg", ".json"};
    const char *ending = strrchr(options->output_path ?: "", '.') ?: "";
    struct console console = console_open(options->tool, options->quiet);
    SCOPED(text) struct text line = {0};

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (!strcasecmp(ending, endings[i]))
            text_printf(&line, "the ending %s chooses no format, so the file will be plain text", ending);
    console_warn(&console, text_string(&line));
}

void heed_ending(struct options *options)
{
    const struct format *format = format_for_path(options->output_path ?: "");

    if (!format && !options->format)
        warn_of_ending(options);
    options->format_is_by_ending = format && format->ending_yields && !options->format;
    if (format && (!format->ending_yields || !options->format))
        options->format = format;
    options->format = options->format ?: options->default_format;
    options->shows_all_labels = options->format->has_all_labels && !options->has_label_keys;
}

static struct error *resolve_format(struct options *options)
{
    heed_ending(options);

    const bool has_intervals = options->interval && !options->recorder.span; /* in what is written */
    options->rotates = has_intervals && strchr(options->output_path ?: "", '%');
    if (has_intervals && !options->rotates && !options->timeline)
        ignore_ending(options, "a picture holds one interval, and -o has no %H%M%S to give each a file");

    const struct format *format = options->format;
    if (format->is_whole_file && has_intervals && !options->rotates)
        return error_usage("%s holds one interval to a file; give -o a name with the time in it, as in "
                           "'cpu-%%Y%%m%%dT%%H%%M%%S%s'",
                           format->name, format->extensions[0]);
    if (!format->is_binary)
        return NULL;
    options->naming.lines |= options->naming.inlines && format != &otlp_format;
    if (output_path_is_stdout(options->output_path) && isatty(STDOUT_FILENO))
        return error_usage("%s is not for a terminal; write it to a file, as with -o cpu%s", format->name,
                           format->extensions[0]);
    return NULL;
}

static error_t parse_format(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT: /* before any parser cuts up its argument. A target's command is not among these. */
        options->invocation = invocation_describe(state->argc, state->argv, &options->arena);
        return arguments_check(state, options->invocation ? NULL : error_no_memory());
    case 'f':
    case OPTION_FORMAT:
        return arguments_check(state, choose_format(options, key == 'f' ? folded_format.name : argument));
    case OPTION_TOP:
        return arguments_check(state, choose_format(options, top_format.name));
    case ARGP_KEY_END:
        return arguments_check(state, resolve_format(options));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option format_table[] = {
    {"top", OPTION_TOP, NULL, 0, "One screen: the functions with the largest shares, and the hottest path",
     SECTION_OUTPUT},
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
const struct argp format_options_without_top = {
    .options = format_table + 1, .parser = parse_format, .help_filter = list_formats};

enum {
    OPTION_TIMELINE = 0x100,
};

static error_t parse_timeline(int key, char *argument __attribute__((unused)), struct argp_state *state)
{
    struct options *options = state->input;

    options->timeline |= key == OPTION_TIMELINE;
    if (key == ARGP_KEY_SUCCESS && options->timeline && !options->recorder.span &&
        !options->format->has_timeline)
        return arguments_check(state, error_usage("the %s format has no room for --timeline; use --top, or "
                                                  "-o with .html, .json or .pb.gz",
                                                  options->format->name));
    return key == OPTION_TIMELINE ? 0 : ARGP_ERR_UNKNOWN;
}

static const struct argp_option timeline_table[] = {
    {"timeline", OPTION_TIMELINE, NULL, 0, "Keep when each sample was taken, to 10 ms", SECTION_OUTPUT}, {0}};

const struct argp timeline_option = {.options = timeline_table, .parser = parse_timeline};
