/* Opens perf events on CPUs. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/macros.h"
#include "base/vector.h"

/* Returns a descriptor, or -1 and errno. */
int perf_event_open(const struct perf_event_attr *attributes, int pid, int cpu);

/* One event, on each CPU that is online. The owner fills in the first part. */
struct perf_events {
    struct perf_event_attr attributes;
    int only_cpu;        /* negative for all */
    const char *purpose; /* for errors */
    /* Called for each event that is opened. It takes the place of any that the CPU had. */
    struct error *(*on_open)(void *context, int cpu, int fd);
    void *context;

    VECTOR(int) fds; /* by CPU; -1 for none */
};

/* Opens it where it is not running: at first, and again whenever a CPU has come online. */
struct error *perf_events_open(struct perf_events *events);

/* Closes them. */
void perf_events_deinit(struct perf_events *events);

uint32_t online_cpu_count(void);

/* Returns one more than the highest number that a CPU can have here. */
uint32_t possible_cpu_count(void);

/* Detects a thread's exit, even if exec reuses its id. All zeros watches nothing. */
struct exit_watch {
    int event;
    void *page;
};

/* False if the thread is gone. Takes some 20 ms, unless any thread has a perf event already. */
bool exit_watch_init(struct exit_watch *watch, uint32_t tid);
void exit_watch_deinit(struct exit_watch *watch);

bool exit_watch_has_fired(const struct exit_watch *watch);
