/* The limit on what probes may cost. */
#include "cli/options.h"

enum {
    OPTION_MAX_OVERHEAD = 0x100,
};

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    char *end;

    if (key != OPTION_MAX_OVERHEAD)
        return ARGP_ERR_UNKNOWN;
    options->max_overhead = strtod(argument, &end);
    if (options->max_overhead > 0 && options->max_overhead < 100 && (!*end || !strcmp(end, "%")))
        return 0;
    return arguments_check(
        state, error_usage("invalid percentage for --max-overhead '%s'; use a number above 0 and below 100",
                           argument));
}

static const struct argp_option table[] = {
    {"max-overhead", OPTION_MAX_OVERHEAD, "PERCENT", 0,
     "Stop once the probes take this much of the target's time", SECTION_EVENTS},
    {0},
};

const struct argp overhead_option = {.options = table, .parser = parse};
