/* stackview: shows, narrows, compares and converts recorded stacks. */
#include <errno.h>

#include "cli/options.h"
#include "session/rereading.h"
#include "session/startup.h"

struct stackview_options {
    struct options shared;
    struct rereading_request request;
    regex_t focus;
};

enum {
    OPTION_FOCUS = 0x100,
    OPTION_FROM,
    OPTION_TO,
    OPTION_SAMPLE_TYPE,
    OPTION_DIFF,
};

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "Stacks:", SECTION_TARGETS},
    {"focus", OPTION_FOCUS, "REGEX", 0, "Only stacks with a function that matches", 0},
    {"from", OPTION_FROM, "TIME", 0, "Only from this long after the start, as in 1.2s", 0},
    {"to", OPTION_TO, "TIME", 0, "Only until then; both need a recording with --timeline", 0},
    {"sample-type", OPTION_SAMPLE_TYPE, "NAME", 0, "Which value of a pprof file, as in alloc_space", 0},
    {"diff", OPTION_DIFF, "BASE", 0, "Compare shares with this recording; repeatable", SECTION_OUTPUT},
    {"annotations", 'a', NULL, 0, "Folded: mark kernel frames _[k], and inlined ones _[i]", 0},
    {0},
};

static struct error *parse_focus(const char *pattern, struct stackview_options *own)
{
    char reason[128];

    if (own->request.selection.focus)
        return error_usage("--focus was given twice; join the patterns with |");

    const int code = regcomp(&own->focus, pattern, REG_EXTENDED | REG_NOSUB);
    if (code) {
        regerror(code, &own->focus, reason, sizeof(reason));
        return error_usage("bad --focus '%s': %s; put a backslash before a character that is meant as it is",
                           pattern, reason);
    }
    own->request.selection.focus = &own->focus;
    return NULL;
}

static struct error *parse_end(const char *text, uint64_t *until)
{
    TRY(parse_time(text, until));
    return *until ? NULL : error_usage("nothing lies before --to %s; give a later time", text);
}

static struct error *settle(struct stackview_options *own)
{
    const struct selection *selection = &own->request.selection;

    if (selection->until && selection->until < selection->from + TICK_LENGTH)
        return error_usage("--to must be at least 10ms after --from; both count from the start");
    if (own->request.base_paths.count && !own->shared.format->compares)
        return error_usage("the %s format cannot show --diff; use --top, or -o with .html or .svg",
                           own->shared.format->name);
    if (!own->request.paths.count && isatty(STDIN_FILENO))
        return error_usage("no recording; name a file, or pipe one in");
    TRY_ALLOC(own->request.paths.count || VECTOR_PUSH(&own->request.paths, "-"));
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct stackview_options *own = state->input;
    struct rereading_request *request = &own->request;

    switch (key) {
    case OPTION_FOCUS:
        return arguments_check(state, parse_focus(argument, own));
    case OPTION_FROM:
        return arguments_check(state, parse_time(argument, &request->selection.from));
    case OPTION_TO:
        return arguments_check(state, parse_end(argument, &request->selection.until));
    case OPTION_SAMPLE_TYPE:
        request->sample_type = argument;
        return 0;
    case OPTION_DIFF:
        return VECTOR_PUSH(&request->base_paths, argument) ? 0 : ENOMEM;
    case 'a':
        own->shared.style.annotations = true;
        return 0;
    case ARGP_KEY_ARG:
        return VECTOR_PUSH(&request->paths, argument) ? 0 : ENOMEM;
    case ARGP_KEY_END:
        return arguments_check(state, settle(own));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct command_line command_line = {
    .tool = "stackview",
    .operands = "[FILE...]",
    .help = "Show, narrow, compare or convert recorded stacks: folded text, our JSON, or anyone's pprof. "
            "Needs no root.\v"
            "Examples:\n"
            "  {prefix}stackview cpu.json                         the hottest functions\n"
            "  {prefix}stackview --focus serve -o cpu.svg cpu.json   a flame graph of some\n"
            "  {prefix}stackview --diff old.json new.json         which share grew most",
    .groups = (const struct argp *const[]){&(struct argp){.options = table, .parser = parse}, &naming_options,
                                           &short_symbols_option, &download_options, &format_options,
                                           &label_options, &output_options, NULL},
};

int main(int argc, char **argv)
{
    struct stackview_options options = {.shared = options_for_recordings(command_line.tool),
                                        .request.is_viewing = true};
    bool answered = false, was_whole = true;

    options.shared.default_format = &top_format;
    reserve_standard_descriptors();
    adjust_process_settings();

    struct error *error = arguments_parse(&command_line, argc, argv, &options, NULL, &answered);
    const int status = conclude(
        command_line.tool,
        error || answered ? error : reread_recordings(&options.shared, &options.request, &was_whole));
    if (options.request.selection.focus)
        regfree(&options.focus);
    free((void *)options.request.paths.items);
    free((void *)options.request.base_paths.items);
    options_deinit(&options.shared);
    return status ?: !was_whole;
}
