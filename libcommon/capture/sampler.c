#include "capture/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/file.h"

uint64_t sampling_rate(const struct sampling *sampling)
{
    const uint64_t per_cpu = sampling->period ? SECOND / sampling->period + 1 : sampling->frequency;

    return per_cpu * (sampling->cpu < 0 ? online_cpu_count() : 1);
}

static struct error *check_frequency(uint64_t frequency)
{
    const uint64_t limit = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", 0, UINT64_MAX);

    if (frequency <= limit)
        return NULL;
    return error_new("%" PRIu64 " Hz is above this kernel's limit of %" PRIu64
                     " Hz; lower -F, or raise kernel.perf_event_max_sample_rate",
                     frequency, limit);
}

static struct perf_event_attr choose_event(const struct sampling *sampling)
{
    const struct perf_event_attr cycles = {
        .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES, .sample_period = sampling->period};
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};

    if (!sampling->period) {
        clock.freq = true;
        clock.sample_freq = sampling->frequency;
        return clock;
    }
    AUTO_CLOSE int trial = perf_event_open(&cycles, 0, -1);
    clock.sample_period = sampling->period;
    return trial >= 0 ? cycles : clock;
}

static struct error *attach(void *context, int cpu, int fd)
{
    struct sampler *sampler = context;

    sampler->opened++;
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(sampler->program)))
        return error_errno(errno, "cannot attach BPF to the sampling event of CPU %d", cpu);
    return NULL;
}

struct error *sampler_init(struct sampler *sampler, const struct sampling *sampling,
                           const struct bpf_program *program, const struct target *target)
{
    *sampler = (struct sampler){
        .events = {.attributes = choose_event(sampling),
                   .only_cpu = sampling->cpu,
                   .purpose = "take samples",
                   .on_open = attach,
                   .context = sampler},
        .program = program,
        .target = target,
    };
    if (!sampling->period)
        TRY(check_frequency(sampling->frequency));
    target_take_new_cpu(target, SAMPLING_EVENTS);
    return perf_events_open(&sampler->events);
}

void sampler_deinit(struct sampler *sampler)
{
    perf_events_deinit(&sampler->events);
}

struct error *sampler_follow_new_cpus(struct sampler *sampler, struct text *warnings)
{
    const uint64_t since = target_take_new_cpu(sampler->target, SAMPLING_EVENTS), opened = sampler->opened;

    if (!since)
        return NULL;
    TRY(perf_events_open(&sampler->events));
    /* A CPU that came online and went offline again has opened no event. */
    if (sampler->events.only_cpu < 0 || sampler->opened > opened)
        text_printf(warnings, "a CPU came online, and was not sampled for up to %" PRIu64 " ms\n",
                    (clock_now() - since) / MILLISECOND + 1);
    return NULL;
}
