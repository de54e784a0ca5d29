/* The options for a tool that is left running: what it may cost, and where it says how it is doing. */
#include "cli/options.h"
#include "formats/output.h"

enum {
    OPTION_METRICS = 0x100,
    OPTION_MAX_CPU,
    OPTION_REFUSED_MAX_CPU,
};

static struct error *parse_max_cpu(const char *text, double *percent)
{
    char *end;

    *percent = strtod(text, &end);
    if (*percent > 0 && *percent <= 100 && (!*end || !strcmp(end, "%")))
        return NULL;
    return error_usage("invalid percentage for --max-cpu '%s'; use a number above 0, up to 100", text);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case OPTION_METRICS:
        options->metrics_path = argument;
        if (!*argument || output_path_is_stdout(argument))
            return arguments_check(state, error_usage("--metrics takes a file; give one that ends in .prom"));
        return 0;
    case OPTION_MAX_CPU:
        return arguments_check(state, parse_max_cpu(argument, &options->max_cpu));
    case OPTION_REFUSED_MAX_CPU:
        return arguments_check(
            state, error_usage("--max-cpu lowers a sampling rate, and %s has none; narrow the target instead",
                               options->tool));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

#define METRICS_ENTRY                                                                                  \
    {"metrics",     OPTION_METRICS, "FILE", 0, "Keep the tool's own accounts here, for node_exporter", \
     SECTION_OUTPUT}

static const struct argp_option table[] = {
    METRICS_ENTRY,
    {"max-cpu", OPTION_REFUSED_MAX_CPU, "PERCENT", OPTION_HIDDEN, NULL, 0},
    {0},
};

static const struct argp_option sampling_table[] = {
    METRICS_ENTRY,
    {"max-cpu", OPTION_MAX_CPU, "PERCENT", 0, "Lower the rate to take at most this much of one CPU",
     SECTION_EVENTS},
    {0},
};

const struct argp service_options = {.options = table, .parser = parse};
const struct argp sampling_service_options = {.options = sampling_table, .parser = parse};
