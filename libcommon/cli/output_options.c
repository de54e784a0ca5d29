#include "cli/arguments.h"
#include "cli/options.h"

static error_t parse(int key, char *argument, struct argp_state *state)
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

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "Output:", SECTION_OUTPUT},
    {"output", 'o', "FILE", 0, "Write the report here; its ending can choose the format", 0},
    {"quiet", 'q', NULL, 0, "Only errors and warnings on stderr", 0},
    {0},
};

static const struct argp_option verbose_table[] = {
    {"verbose", 'v', NULL, 0, "Each cause of loss, and libbpf's log", SECTION_OUTPUT}, {0}};

const struct argp output_options = {.options = table, .parser = parse};
const struct argp verbose_option = {.options = verbose_table, .parser = parse};
