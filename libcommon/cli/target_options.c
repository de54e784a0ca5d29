/* The options that say whom to trace, and how often to sample. */
#include "cli/options.h"

enum {
    OPTION_FOLLOW = 0x100,
    OPTION_CGROUP,
    OPTION_CGROUP_MAP,
    OPTION_MOUNT_NAMESPACE_MAP,
};

static struct error *check_target(const struct options *options)
{
    const struct target_spec *target = &options->target;
    const char *given[4];
    size_t count = 0;

    if (target->pids.count)
        given[count++] = "-p";
    if (target->tids.count)
        given[count++] = options->tid_flag;
    if (target->cgroup)
        given[count++] = "--cgroup";
    if (target->command)
        given[count++] = "a command";
    if (count > 1)
        return error_usage("only one of %s and %s may be specified; drop the other", given[0], given[1]);
    if (target->follow && !target->pids.count && !target->command)
        return error_usage("--follow adds the children of processes; name those with -p");
    return NULL;
}

static error_t parse_target(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct target_spec *target = &options->target;

    switch (key) {
    case 'p':
        return arguments_check(state, parse_ids("pid for -p", argument, &target->pids));
    case OPTION_FOLLOW:
        target->follow = true;
        return 0;
    case OPTION_CGROUP:
        target->cgroup = argument;
        return 0;
    case OPTION_CGROUP_MAP:
        target->cgroup_map = argument;
        return 0;
    case OPTION_MOUNT_NAMESPACE_MAP:
        target->mount_namespace_map = argument;
        return 0;
    case ARGP_KEY_END:
        return arguments_check(state, check_target(options));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option target_table[] = {
    {NULL, 0, NULL, 0, "Targets (default: the whole system):", SECTION_TARGETS},
    {"pid", 'p', "PID,...", 0, "These processes", 0},
    {"follow", OPTION_FOLLOW, NULL, 0, "With -p: their future children too", 0},
    {"cgroup", OPTION_CGROUP, "PATH", 0, "This cgroup (v2) and those below it", 0},
    {"cgroupmap", OPTION_CGROUP_MAP, "PATH", 0, "Only the cgroup ids in this pinned BPF map", 0},
    {"mntnsmap", OPTION_MOUNT_NAMESPACE_MAP, "PATH", 0, "Only the mount namespaces in this pinned BPF map",
     0},
    /* Keeps --m short for --mntnsmap, though --max-memory starts the same. */
    {"m", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {0},
};

const struct argp target_options = {.options = target_table, .parser = parse_target};

static error_t parse_threads(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    return key == 'L' ? arguments_check(state, parse_ids("tid for -L", argument, &options->target.tids))
                      : ARGP_ERR_UNKNOWN;
}

static const struct argp_option thread_table[] = {
    {"tid", 'L', "TID,...", 0, "These threads", SECTION_TARGETS}, {0}};

const struct argp thread_options = {.options = thread_table, .parser = parse_threads};

#define DEFAULT_FREQUENCY 49 /* not 50, so that it does not keep step with periodic work */

static struct error *resolve_rate(struct sampling *sampling)
{
    if (sampling->frequency && sampling->period)
        return error_usage("-F and -c both set the rate; give only one");
    if (!sampling->frequency)
        sampling->frequency = DEFAULT_FREQUENCY;
    return NULL;
}

static error_t parse_sampling(int key, char *argument, struct argp_state *state)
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
        return arguments_check(state, resolve_rate(sampling));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option sampling_table[] = {
    {"include-idle", 'I', NULL, 0, "Idle CPUs too", SECTION_TARGETS},
    {NULL, 0, NULL, 0, "Sampling:", SECTION_EVENTS},
    {"frequency", 'F', "HZ", 0, "Samples a second on each CPU (default 49)", 0},
    {"count", 'c', "N", 0, "One sample per N cycles; per N ns with no PMU", 0},
    {"cpu", 'C', "N", 0, "Only this CPU", 0},
    {"annotations", 'a', NULL, 0, "Folded: mark kernel frames _[k], inlined ones _[i]", SECTION_OUTPUT},
    {"address", 'A', NULL, 0, "Text: show each frame's address", SECTION_OUTPUT},
    {0},
};

const struct argp sampling_options = {.options = sampling_table, .parser = parse_sampling};
