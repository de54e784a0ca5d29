/*
 * What service each process says that it is: in its OpenTelemetry process context, or else in its
 * environment. That is read when the process starts, and kept for a while after it has ended.
 */
#pragma once

#include "bpf/abi/records.h"
#include "process/process_table.h"

struct service {
    char name[128];      /* "" if it does not say; a longer one is cut */
    char executable[64]; /* the base name; "" if unknown */
};

struct services;

/* `proc` is a descriptor from procfs_open(), and must outlive the result. */
struct error *services_new(int proc, struct services **result);
void services_free(struct services *services);

/* Reads a process that was running before the events began. */
struct error *services_watch(struct services *services, uint32_t pid);

struct error *services_on_event(struct services *services, const struct process_event *event);

/* Finds the service of an event's process at that time. Not yet safe to print; valid until the next call. */
struct error *services_find(struct services *services, const struct event_header *header,
                            const struct service **result);
