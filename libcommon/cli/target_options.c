/* The options that say whom to trace, and how often to sample. */
#include "cli/options.h"

#include <ctype.h>

#include "labels/trailer.h"

enum {
    OPTION_FOLLOW = 0x100,
    OPTION_TREE,
    OPTION_COMM,
    OPTION_UNIT,
    OPTION_CONTAINER,
    OPTION_CGROUP,
    OPTION_CGROUP_MAP,
    OPTION_MOUNT_NAMESPACE_MAP,
    OPTION_DURATION,
};

static struct error *check_target(const struct options *options)
{
    const struct target_spec *target = &options->target;
    const char *given[7];
    size_t count = 0;

    if (target->pids.count)
        given[count++] = "-p";
    if (target->tids.count)
        given[count++] = options->tid_flag;
    if (target->names.count)
        given[count++] = "--comm";
    if (target->cgroup)
        given[count++] = "--cgroup";
    if (target->unit)
        given[count++] = "--unit";
    if (target->container)
        given[count++] = "--container";
    if (target->command)
        given[count++] = "a command";
    if (count > 1)
        return error_usage("only one of %s and %s may be specified; drop the other", given[0], given[1]);
    if (target->follow && !target->pids.count && !target->names.count && !target->command)
        return error_usage("%s adds the children of processes; name those with -p or --comm",
                           target->tree ? "--tree" : "--follow");
    return NULL;
}

static struct error *add_name(struct name_list *names, const char *name)
{
    if (!*name || strlen(name) >= FILE_NAME_SIZE)
        return error_usage("a name for --comm has 1 to %d bytes; `ps -e` shows the names",
                           FILE_NAME_SIZE - 1);
    if (*name == '/' || has_prefix(name, "./"))
        return error_usage("--comm takes a name, and '%s' is a path; leave out its directories", name);
    if (names->count == MAX_TARGET_NAMES)
        return error_usage("more than %d names for --comm; use --tree, or a cgroup", MAX_TARGET_NAMES);
    TRY_ALLOC(VECTOR_PUSH(names, name));
    return NULL;
}

static struct error *set_unit(struct target_spec *target, const char *name)
{
    if (target->unit)
        return error_usage("--unit takes one unit; give the slice that holds them all");
    if (!*name || strchr(name, '/'))
        return error_usage("'%s' is no good as a unit; give a name such as nginx.service", name);
    target->unit = name;
    return NULL;
}

/* Kubernetes shows an id as "containerd://ID". */
static struct error *set_container(struct target_spec *target, const char *text)
{
    const char *scheme_end = strstr(text, "://"), *id = scheme_end ? scheme_end + strlen("://") : text;

    if (target->container)
        return error_usage("--container takes one container; for a whole pod, use --cgroup");
    if (!*id || id[strspn(id, "0123456789abcdef")] || strlen(id) > CONTAINER_ID_SIZE)
        return error_usage(
            "'%s' is no good as a container's id; give the hex digits that `docker ps` or `crictl ps` shows",
            text);
    target->container = id;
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
    case OPTION_TREE:
        target->tree = target->follow = true;
        return 0;
    case OPTION_COMM:
        return arguments_check(state, add_name(&target->names, argument));
    case OPTION_UNIT:
        return arguments_check(state, set_unit(target, argument));
    case OPTION_CONTAINER:
        return arguments_check(state, set_container(target, argument));
    case OPTION_CGROUP:
        target->cgroup = argument;
        return 0;
    case OPTION_CGROUP_MAP:
        target->cgroup_map = argument;
        return 0;
    case OPTION_MOUNT_NAMESPACE_MAP:
        target->mount_namespace_map = argument;
        return 0;
    case OPTION_DURATION:
        if (options->duration_operand)
            return arguments_check(state, error_usage("%s and --duration both say how long to run; drop one",
                                                      options->duration_operand));
        return arguments_check(state, parse_period("duration", argument, &options->duration));
    case ARGP_KEY_END:
        return arguments_check(state, check_target(options));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option target_table[] = {
    {NULL, 0, NULL, 0, "Targets (default: the whole system):", SECTION_TARGETS},
    {"pid", 'p', "PID,...", 0, "These processes", 0},
    {"follow", OPTION_FOLLOW, NULL, 0, "With -p or --comm: their future children too", 0},
    {"tree", OPTION_TREE, NULL, 0, "With -p or --comm: all their descendants too", 0},
    {"comm", OPTION_COMM, "NAME", 0, "Processes of this name, now and later; repeatable", 0},
    {"unit", OPTION_UNIT, "NAME", 0, "This systemd unit", 0},
    {"container", OPTION_CONTAINER, "ID", 0, "The container whose id starts with this", 0},
    {"cgroup", OPTION_CGROUP, "PATH", 0, "This cgroup and those below it", 0},
    {"cgroupmap", OPTION_CGROUP_MAP, "PATH", 0, "Only the cgroup ids in this pinned BPF map", 0},
    {"mntnsmap", OPTION_MOUNT_NAMESPACE_MAP, "PATH", 0, "Only the mount namespaces in this pinned BPF map",
     0},
    {"duration", OPTION_DURATION, "TIME", 0, "Stop after this long, as in 5s, 200ms or 2m", 0},
    {0},
};

const struct argp target_options = {.options = target_table, .parser = parse_target};

static error_t parse_duration(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    if (key != ARGP_KEY_ARG || options->duration)
        return ARGP_ERR_UNKNOWN;
    if (isalpha((unsigned char)*argument) || strchr(argument, '/'))
        return arguments_check(
            state, error_usage("'%s' is no good as the duration; give seconds, or put -- before a command",
                               argument));
    options->duration_operand = argument;
    return arguments_check(state, parse_period("duration", argument, &options->duration));
}

const struct argp duration_operand = {.parser = parse_duration};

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
