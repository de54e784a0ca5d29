#include "session/sampling.h"

#include "session/sinks.h"
#include "session/header.h"

static struct error *follow_new_cpus(void *sampler, struct text *warnings)
{
    return sampler_follow_new_cpus(sampler, warnings);
}

struct error *sampling_run(struct session *session, struct capture_request request,
                           const struct bpf_program *program)
{
    const struct options *options = session->options;
    SCOPED(counting) struct counting counting = {0};
    SCOPED(sampler) struct sampler sampler = {0};
    SCOPED(text) struct text header = {0};

    request.channel.events_per_second = sampling_rate(&options->sampling);
    TRY(counting_load(&counting, session, request));
    TRY(sampler_init(&sampler, &options->sampling, program, session->target));
    session->hooks = &sampler;
    session->poll_hooks = session->finish_hooks = follow_new_cpus;
    describe_sampling(options, &header);
    TRY(counting_run(&counting, text_string(&header)));
    sampler_deinit(&sampler);
    return counting_finish(&counting, "");
}
