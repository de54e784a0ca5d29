#include "capture/perf_event.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/capability.h"
#include "base/file.h"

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

/* An event's clock stops for good when its CPU goes offline. */
static bool is_running(int fd)
{
    struct {
        uint64_t value;
        uint64_t time_enabled;
    } first, second;

    return fd >= 0 && read(fd, &first, sizeof(first)) == sizeof(first) &&
           read(fd, &second, sizeof(second)) == sizeof(second) && first.time_enabled != second.time_enabled;
}

static struct error *cannot_open(const struct perf_events *events, int cpu, int code)
{
    struct error *error = error_errno(code, "cannot open a perf event to %s on CPU %d", events->purpose, cpu);

    if (code != EACCES && code != EPERM)
        return error;
    /* The kernel's own checks say EACCES. */
    if (code == EPERM)
        return error_advise(error, "a seccomp filter or a security module may forbid perf_event_open");
    if ((int64_t)file_read_number("/proc/sys/kernel/perf_event_paranoid", 0, 0) > 2 &&
        !capability_is_held(CAP_SYS_ADMIN))
        return error_advise(error, "with kernel.perf_event_paranoid above 2 it takes CAP_SYS_ADMIN: run it "
                                   "with sudo, or lower that");
    return error;
}

struct error *perf_events_open(struct perf_events *events)
{
    const bool is_first_time = !events->fds.count;
    bool has_any = false;

    events->attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
    while (events->fds.count < possible_cpu_count())
        TRY_ALLOC(VECTOR_PUSH(&events->fds, -1));
    for (int cpu = 0; cpu < (int)events->fds.count; cpu++) {
        int *fd = &events->fds.items[cpu];

        if ((events->only_cpu >= 0 && cpu != events->only_cpu) || is_running(*fd))
            continue;

        const int fresh = perf_event_open(&events->attributes, -1, cpu);
        if (fresh < 0 && errno == ENODEV) /* offline */
            continue;
        if (fresh < 0)
            return cannot_open(events, cpu, errno);
        close_if_open(fd);
        *fd = fresh;
        has_any = true;
        TRY(events->on_open(events->context, cpu, fresh));
    }
    if (is_first_time && !has_any)
        return error_new("CPU %d is offline or does not exist; see /sys/devices/system/cpu/online",
                         events->only_cpu);
    return NULL;
}

void perf_events_deinit(struct perf_events *events)
{
    VECTOR_FOR_EACH (fd, &events->fds)
        close_if_open(fd);
    free(events->fds.items);
    *events = (struct perf_events){0};
}

/* A perf event polls as POLLHUP once its thread exits; but always, unless it is mapped. */
bool exit_watch_init(struct exit_watch *watch, uint32_t tid)
{
    const struct perf_event_attr dummy = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
    AUTO_CLOSE int event = perf_event_open(&dummy, (int)tid, -1);
    void *page = event < 0 ? MAP_FAILED : mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, event, 0);

    *watch = page == MAP_FAILED ? (struct exit_watch){0} : (struct exit_watch){take_fd(&event), page};
    return watch->page;
}

void exit_watch_deinit(struct exit_watch *watch)
{
    if (watch->page) {
        munmap(watch->page, (size_t)getpagesize());
        close(watch->event);
    }
    *watch = (struct exit_watch){0};
}

bool exit_watch_has_fired(const struct exit_watch *watch)
{
    return watch->page && poll(&(struct pollfd){.fd = watch->event}, 1, 0) > 0;
}
