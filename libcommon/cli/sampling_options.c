#include <inttypes.h>

#include "cli/arguments.h"
#include "cli/options.h"

#define DEFAULT_FREQUENCY 49 /* not 50, so that it does not keep step with periodic work */

static struct error *settle_rate(struct sampling *sampling)
{
    if (sampling->frequency && sampling->period)
        return error_usage("-F and -c both set the rate; give only one");
    if (!sampling->frequency)
        sampling->frequency = DEFAULT_FREQUENCY;
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct sampling *sampling = &options->sampling;

    switch (key) {
    case 'F':
        return arguments_check(
            state, parse_number("frequency for -F", argument, 0, INT32_MAX, &sampling->frequency));
    case 'c':
        return arguments_check(state,
                               parse_number("count for -c", argument, 1, INT64_MAX, &sampling->period));
    case 'C':
        return arguments_check(state, parse_cpu("CPU for -C", argument, &sampling->cpu));
    case 'I':
        options->target.include_idle = true;
        return 0;
    case 'a':
        options->style.annotations = true;
        return 0;
    case 'A':
        options->style.frames.address = ADDRESS_PREFIXED;
        return 0;
    case ARGP_KEY_ARG:
        return options->duration ? ARGP_ERR_UNKNOWN
                                 : arguments_check(state, parse_duration(argument, &options->duration));
    case ARGP_KEY_END:
        return arguments_check(state, settle_rate(sampling));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option table[] = {
    {"include-idle", 'I', NULL, 0, "Idle CPUs too", SECTION_TARGETS},
    {NULL, 0, NULL, 0, "Sampling:", SECTION_EVENTS},
    {"frequency", 'F', "HZ", 0, "Samples a second on each CPU (default 49)", 0},
    {"count", 'c', "N", 0, "One sample per N cycles; per N ns with no PMU", 0},
    {"cpu", 'C', "N", 0, "Only this CPU", 0},
    {"annotations", 'a', NULL, 0, "Folded: mark kernel frames _[k], inlined ones _[i]", SECTION_OUTPUT},
    {"address", 'A', NULL, 0, "Text: show each frame's address", SECTION_OUTPUT},
    {0},
};

const struct argp sampling_options = {.options = table, .parser = parse};
