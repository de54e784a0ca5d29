#include "session/sampling.h"

#include <inttypes.h>

#include "session/header.h"

static struct sample_type type_of(const struct sampling *sampling)
{
    return (struct sample_type){
        .events = "samples",
        .measure = sampling->period ? NULL : "cpu",
        .unit = NANOSECONDS,
        .period = sampling->period ? 0 : SECOND / sampling->frequency,
        .counters =
            {
                [TICKS_SKIPPED_BUSY] =
                    {COUNTS_UNSEEN, "skipped",
                     "{} more skipped (the CPU was in other BPF work, or could not keep up)"},
                [TICKS_SKIPPED_THROTTLED] = {COUNTS_UNSEEN, "skipped",
                                             "{} more skipped (throttled): lower the rate, or raise "
                                             "kernel.perf_event_max_sample_rate"},
            },
        .full_buffer_hint = "sample less often, or narrow the target",
    };
}

static void describe_sampling(const struct options *options, struct text *header)
{
    const struct sampling *sampling = &options->sampling;
    char cpu[32] = "";

    if (sampling->period)
        text_printf(header, "Sampling at every %" PRIu64 " events of ", sampling->period);
    else
        text_printf(header, "Sampling at %" PRIu64 " Hertz of ", sampling->frequency);
    describe_target(&options->target, header);
    if (sampling->cpu >= 0)
        snprintf(cpu, sizeof(cpu), " on CPU#%d", sampling->cpu);
    describe_run(options, cpu, header);
}

static struct error *follow_new_cpus(void *sampler, struct text *warnings)
{
    return sampler_follow_new_cpus(sampler, warnings);
}

static struct error *stop_sampling(void *sampler, struct text *warnings)
{
    TRY(sampler_follow_new_cpus(sampler, warnings));
    sampler_deinit(sampler);
    return NULL;
}

struct error *sampling_run(struct session *session, struct capture_request request, uint32_t *stride,
                           const struct bpf_program *program)
{
    const struct options *options = session->options;
    SCOPED(sampler) struct sampler sampler = {0};
    SCOPED(text) struct text header = {0};

    request.type = type_of(&options->sampling);
    request.channel.events_per_second = sampling_rate(&options->sampling);
    TRY(session_load(session, request, aggregate_sink_open));
    TRY(sampler_init(&sampler, &options->sampling, program, session->target));
    session->governor = governor_for(options->max_cpu, &options->sampling, stride);
    session->source = (struct event_source){&sampler, .poll = follow_new_cpus, .finish = stop_sampling};
    describe_sampling(options, &header);
    return session_run(session, text_string(&header), "");
}
