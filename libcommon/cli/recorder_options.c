/* The options of the flight recorder. */
#include "cli/options.h"

#define INTERVAL (10 * SECOND)
#define USUAL_AFTER (5 * SECOND)
#define USUAL_REST (60 * SECOND)
#define SIGNAL_REST SECOND

enum {
    OPTION_LAST = 0x100,
    OPTION_WHEN,
    OPTION_AFTER,
    OPTION_REST,
    OPTION_KEEP,
};

static struct error *parse_condition(const char *text, struct conditions *conditions)
{
    static const char *const names[GAUGE_COUNT] = {[GAUGE_CPU] = "cpu",
                                                   [GAUGE_CPU_PRESSURE] = "cpu-pressure",
                                                   [GAUGE_MEMORY_PRESSURE] = "memory-pressure",
                                                   [GAUGE_IO_PRESSURE] = "io-pressure"};
    char name[32], number[16];
    int length = 0;

    sscanf(text, " %31[a-z-] > %15[0-9.] %% %n", name, number, &length);
    for (enum gauge gauge = 0; length && !text[length] && gauge < GAUGE_COUNT; gauge++) {
        char *end;
        const double percent = strtod(number, &end);

        if (*end || strcmp(name, names[gauge]) != 0)
            continue;
        if (gauge != GAUGE_CPU && percent >= 100)
            return error_usage("%s is never met, since a pressure is a share of the time; give less", text);
        if (conditions->on[gauge].text)
            return error_usage("--when has two conditions on %s; keep one", name);
        conditions->on[gauge] = (struct condition){text, percent};
        return NULL;
    }
    return error_usage("'%s' is no good for --when; write as in 'cpu>80%%', in quotes, with cpu, "
                       "cpu-pressure, memory-pressure or io-pressure",
                       text);
}

static struct error *parse_delay(const char *option, const char *text, uint64_t *delay)
{
    AUTO(error) struct error *error = parse_time(text, delay);

    return error ? error_usage("'%s' is no good for %s; give seconds, or a unit as in 500ms or 2m", text,
                               option)
                 : NULL;
}

static struct error *settle(struct options *options)
{
    struct recorder_options *recorder = &options->recorder;
    struct trigger_timing *given = &recorder->on_signal;
    bool needs_span = recorder->keep || recorder->has_after || recorder->has_rest;

    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
        needs_span |= recorder->conditions.on[gauge].text != NULL;
    if (!recorder->span)
        return needs_span ? error_usage("--when, --after, --rest and --keep are for the flight recorder; "
                                        "add --last, as in --last 60s")
                          : NULL;
    if (output_path_is_stdout(options->output_path) || options->discards_reports)
        return error_usage("--last writes files; give -o a name, as in 'cpu-%%Y%%m%%dT%%H%%M%%S.pb.gz'");
    if (given->after >= recorder->span)
        return error_usage(
            "--after would leave nothing from before the trigger; make it shorter than --last");
    recorder->on_condition =
        (struct trigger_timing){recorder->has_after ? given->after : MIN(USUAL_AFTER, recorder->span / 4),
                                recorder->has_rest ? given->rest : MAX(USUAL_REST, recorder->span)};
    given->rest = recorder->has_rest ? given->rest : SIGNAL_REST;
    options->interval = options->interval ?: INTERVAL;
    options->timeline = true;
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct recorder_options *recorder = &options->recorder;

    switch (key) {
    case OPTION_LAST:
        return arguments_check(state, parse_period("time for --last", argument, &recorder->span));
    case OPTION_WHEN:
        return arguments_check(state, parse_condition(argument, &recorder->conditions));
    case OPTION_AFTER:
        recorder->has_after = true;
        return arguments_check(state, parse_delay("--after", argument, &recorder->on_signal.after));
    case OPTION_REST:
        recorder->has_rest = true;
        return arguments_check(state, parse_delay("--rest", argument, &recorder->on_signal.rest));
    case OPTION_KEEP:
        return arguments_check(state,
                               parse_number("number for --keep", argument, 1, INT32_MAX, &recorder->keep));
    case ARGP_KEY_END:
        return arguments_check(state, settle(options));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option table[] = {
    {"last", OPTION_LAST, "TIME", 0, "Keep only this much; write a new -o file on SIGUSR1 and at the end",
     SECTION_OUTPUT},
    {"when", OPTION_WHEN, "CONDITION", 0, "Also write one at 'cpu>80%', 'io-pressure>20%' or the like", 0},
    {"after", OPTION_AFTER, "TIME", 0, "Record this long past a trigger (default 5 s; 0 for a signal)", 0},
    {"rest", OPTION_REST, "TIME", 0, "Between two such files (default 60 s; 1 s for a signal)", 0},
    {"keep", OPTION_KEEP, "N", 0, "Remove all but the latest N files of this run", 0},
    {0},
};

const struct argp recorder_options = {.options = table, .parser = parse};
