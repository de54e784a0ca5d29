#include "session/timing.h"

struct error *timed_functions_add(struct timed_functions *functions, const char *pattern)
{
    if (functions->count == PLAN_MAX_PROBES)
        return error_usage("more than %d functions; use a pattern", PLAN_MAX_PROBES);
    if (pattern_has_clauses(pattern))
        return error_usage(
            "a function takes no predicate or format here; {prefix}trace has those, and $latency");
    functions->patterns[functions->count++] = pattern;
    return NULL;
}

struct error *timed_functions_check(const struct timed_functions *functions, const char *tool)
{
    if (functions->is_between && functions->count != 2)
        return error_usage("--between takes two probes: where the time starts, and where it ends");
    if (!functions->count)
        return error_usage("no function; name what to time, as in: {prefix}%s c:read", tool);
    return NULL;
}

static struct error *decode(void *context, const struct stack_decoder *stacks __attribute__((unused)),
                            struct bytes bytes, struct sample *sample)
{
    struct timing *timing = context;
    const struct plan *plan = &timing->probing.plan;
    const struct call_section *own = (const void *)(bytes.data - sizeof(own->section));

    if (bytes.size != sizeof(*own) - sizeof(own->section) || own->pair >= plan->timed.count)
        return error_new("BPF sent a record that is no call");
    timing->call = *own;
    sample->function = plan->timed.items[own->pair];
    return NULL;
}

struct error *timing_prepare(struct timing *timing, struct session *session,
                             const struct timed_functions *functions, struct capture_request *request)
{
    struct plan *plan = &timing->probing.plan;

    TRY(probing_init(&timing->probing, session));
    if (functions->is_between)
        TRY(plan_add_between(plan, functions->patterns[0], functions->patterns[1], functions->is_regex));
    for (size_t i = 0; !functions->is_between && i < functions->count; i++)
        TRY(plan_add_timed(plan, functions->patterns[i], functions->is_regex));
    TRY(probing_prepare(&timing->probing, request));
    request->type.events = "calls";
    request->type.counters[CALLS_UNFINISHED] =
        (struct tool_counter){COUNTS_UNSEEN, "unfinished",
                              "{} more began and were not seen to end (still running, left midway, or "
                              "in a tail call that cannot be followed)"};
    request->decoder = (struct tool_decoder){.decode = decode, .context = timing, .adds_labels = true};
    request->channel.buffer_size = channel_size_by_cpus(8);
    request->channel.tool_section_size = sizeof(struct call_section);
    return NULL;
}

void timing_deinit(struct timing *timing)
{
    probing_deinit(&timing->probing);
}
