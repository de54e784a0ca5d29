#include "capture/perf_event.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/syscall.h>

int perf_event_open(const struct perf_event_attr *attributes, int pid, int cpu)
{
    struct perf_event_attr sized = *attributes;

    sized.size = sizeof(sized);
    return (int)syscall(SYS_perf_event_open, &sized, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

uint32_t online_cpu_count(void)
{
    return (uint32_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

uint32_t possible_cpu_count(void)
{
    const int count = libbpf_num_possible_cpus();

    return count > 0 ? (uint32_t)count : 1;
}

struct error *perf_events_open(const struct perf_event_attr *attributes, int only_cpu, const char *purpose,
                               struct perf_events *events)
{
    const int cpu_count = (int)possible_cpu_count();

    TRY_ALLOC(VECTOR_RESERVE(events, events->count + (size_t)cpu_count));
    for (int cpu = 0; cpu < cpu_count; cpu++) {
        if (only_cpu >= 0 && cpu != only_cpu)
            continue;

        const int fd = perf_event_open(attributes, -1, cpu);
        if (fd >= 0)
            events->items[events->count++] = fd;
        else if (errno == EACCES || errno == EPERM)
            return error_advise(error_errno(errno, "cannot open a perf event to %s", purpose),
                                "with kernel.perf_event_paranoid above 2 it takes CAP_SYS_ADMIN: run it with "
                                "sudo, or lower that");
        else if (errno != ENODEV) /* offline */
            return error_errno(errno, "cannot open a perf event to %s on CPU %d", purpose, cpu);
    }
    if (!events->count)
        return error_new("CPU %d is offline or does not exist; see /sys/devices/system/cpu/online", only_cpu);
    return NULL;
}

void perf_events_deinit(struct perf_events *events)
{
    VECTOR_FOR_EACH (fd, events)
        close(*fd);
    free(events->items);
    *events = (struct perf_events){0};
}
