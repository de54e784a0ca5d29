#include "capture/exit_watch.h"

#include <poll.h>
#include <sys/mman.h>

#include "capture/perf_event.h"

/* A perf event hangs up when its thread exits. One that is not mapped always says that it has. */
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
