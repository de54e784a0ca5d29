/* The options of the tools that time waits. */
#include "cli/options.h"

enum {
    OPTION_STATE = 0x100,
    OPTION_EXACT,
};

static struct error *parse_microseconds(const char *what, const char *text, __u64 *nanoseconds)
{
    uint64_t number;

    TRY(parse_number(what, text, 1, UINT64_MAX, &number));
    *nanoseconds = MIN(number, UINT64_MAX / MICROSECOND) * MICROSECOND;
    return NULL;
}

static struct error *parse_state(const char *text, struct wait_filter *filter)
{
    /* Interruptible, uninterruptible, stopped, traced, killable and idle. */
    const uint64_t known_bits = 0x1 | 0x2 | 0x4 | 0x8 | 0x100 | 0x400;
    char *end;
    const uint64_t mask = strtoull(text, &end, 0);

    for (enum wait_state state = WAIT_SLEEPING; state < WAIT_STATE_COUNT; state++) {
        if (!strcmp(text, wait_state_names[state])) {
            filter->wait_states = 1U << state;
            return NULL;
        }
    }
    if (end == text || *end || mask & ~known_bits)
        return error_usage("unknown state '%s'; use sleeping, uninterruptible or preempted, or 0 (runnable), "
                           "1 (interruptible), 2 (uninterruptible) or 3 (both)",
                           text);
    filter->task_states = (uint32_t)mask;
    return NULL;
}

static struct error *choose_threads(struct target_spec *target, enum thread_kind kind)
{
    if (target->only_threads && target->only_threads != kind)
        return error_usage("-u and -k exclude each other; give neither for all threads");
    target->only_threads = kind;
    return NULL;
}

struct error *parse_tids(struct options *options, int key, char *argument)
{
    if (key == 't')
        options->tid_flag = "-t";
    return parse_ids(key == 't' ? "tid for -t" : "tid for -L", argument, &options->target.tids);
}

static error_t parse_threads(int key, char *argument, struct argp_state *state)
{
    static const char *const keys[] = {"thread_name", "tid", "pid"};
    struct options *options = state->input;

    switch (key) {
    case 't':
    case 'L':
        return arguments_check(state, parse_tids(options, key, argument));
    case 'u':
    case 'k':
        return arguments_check(state,
                               choose_threads(&options->target, key == 'u' ? USER_THREADS : KERNEL_THREADS));
    case OPTION_EXACT:
        options->waits.exact = true;
        return 0;
    case ARGP_KEY_INIT:
        options->default_keys = (struct key_list){.items = (const char **)keys, .count = ARRAY_SIZE(keys)};
        options->target.exclude_self = true;
        options->style.frames = (struct frame_style){.indent = "    "};
        return 0;
    case ARGP_KEY_END:
        if (options->target.only_threads == KERNEL_THREADS && !options->stacks.kernel)
            return arguments_check(state,
                                   error_usage("kernel threads (-k) have no user stacks (-U); drop one"));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option thread_table[] = {
    {"tid", 't', "TID,...", 0, "These threads", SECTION_TARGETS},
    {NULL, 'L', NULL, OPTION_ALIAS, NULL, 0},
    {"user-threads-only", 'u', NULL, 0, "No kernel threads", 0},
    {"kernel-threads-only", 'k', NULL, 0, "No user threads", 0},
    {NULL, 0, NULL, 0, "Waits:", SECTION_EVENTS},
    {"exact", OPTION_EXACT, NULL, 0, "Take every stack, however often a thread switches", 0},
    {0},
};

const struct argp wait_options = {.options = thread_table, .parser = parse_threads};

static error_t parse_filter(int key, char *argument, struct argp_state *state)
{
    struct wait_filter *filter = &((struct options *)state->input)->waits.filter;

    switch (key) {
    case 'm':
        return arguments_check(state, parse_microseconds("time for -m", argument, &filter->shortest));
    case 'M':
        return arguments_check(state, parse_microseconds("time for -M", argument, &filter->longest));
    case OPTION_STATE:
        return arguments_check(state, parse_state(argument, filter));
    case ARGP_KEY_END:
        if (filter->shortest > filter->longest)
            return arguments_check(
                state, error_usage("-m is above -M, so no wait could pass; swap them, or drop one"));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option filter_table[] = {
    {"min-block-time", 'm', "US", 0, "None shorter than this", SECTION_EVENTS},
    {"max-block-time", 'M', "US", 0, "None longer than this", 0},
    {"state", OPTION_STATE, "STATE", 0, "Only sleeping, uninterruptible or preempted; or bcc's mask", 0},
    {0},
};

const struct argp wait_filter_options = {.options = filter_table, .parser = parse_filter};
