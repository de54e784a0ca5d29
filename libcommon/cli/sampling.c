#include "cli/sampling.h"

#include "cli/counting.h"
#include "cli/header.h"

struct error *sampling_run(struct session *session, struct capture_request request,
                           const struct bpf_program *program)
{
    const struct options *options = session->options;
    SCOPED(counting) struct counting counting = {0};
    SCOPED(perf_events) struct perf_events clocks = {0};
    SCOPED(text) struct text header = {0};

    request.channel.events_per_second = sampling_rate(&options->sampling);
    TRY(counting_load(&counting, session, request));
    TRY(sampler_attach(&options->sampling, program, &clocks));
    describe_sampling(options, &header);
    TRY(counting_run(&counting, text_string(&header)));
    perf_events_deinit(&clocks);
    return counting_finish(&counting, "");
}
