/*
 * Which address space each process had at each time.
 *
 * A pid alone is never a key: an address space ends at exec, and the pid is reused after exit. The table does
 * no I/O. It is fed the kernel's events in time order, and snapshots for the processes that are older than
 * the events.
 */
#pragma once

#include "base/map.h"
#include "process/address_space.h"
#include "process/procfs.h"

enum process_event_kind {
    PROCESS_FORKED,   /* `pid` is a new child of `parent` */
    PROCESS_REPLACED, /* `pid` now belongs to a process whose events we will not get */
    PROCESS_EXECED,
    PROCESS_MAPPED,
    PROCESS_THREAD_NAMED, /* nothing to apply */
    PROCESS_SNAPSHOT, /* what `pid` had mapped before the events began has become known; nothing to apply */
    PROCESS_EVENTS_LOST, /* from `time` until `lost_until`, of any process */
};

struct process_event {
    enum process_event_kind kind;
    uint32_t pid;
    uint64_t time;
    union {
        uint32_t parent;
        uint32_t tid;
        struct mapping mapping;
        uint64_t lost_until;
        const struct address_space *space; /* after a snapshot of a target; else NULL */
    };
};

/* All zeros is an empty table. */
struct process_table {
    struct map newest_by_pid;
    uint64_t no_loss_since;
};

void process_table_deinit(struct process_table *table);

struct error *process_table_apply(struct process_table *table, const struct process_event *event);

/* Returns the address space of `pid` at `time`, or NULL. Valid until the table is pruned. */
const struct address_space *process_table_find(const struct process_table *table, uint32_t pid,
                                               uint64_t time);

/* Returns whose snapshot would complete that address space: an ancestor's pid, `pid`, or 0 for nobody's. */
uint32_t process_table_snapshot_wanted(const struct process_table *table, uint32_t pid, uint64_t time);

/*
 * Takes a snapshot that was begun at `time`, after every event up to its end has been applied.
 * One that an exec overtook is dropped. An empty one says that none can be had.
 */
struct error *process_table_fill(struct process_table *table, uint32_t pid, uint64_t time,
                                 const struct mapping *mappings, size_t count);

/* Lists the running processes for which address_space_has_grown(). */
struct error *process_table_list_grown(const struct process_table *table, struct pid_list *pids);

/* As address_space_retain(), after every event up to `time` has been applied. */
struct error *process_table_retain(struct process_table *table, uint32_t pid, const struct mappings *present,
                                   uint64_t begun, uint64_t time);

/* Forgets what ended before `horizon`. A process counts as ended one call after `exists` first denies it. */
struct error *process_table_prune(struct process_table *table, bool (*exists)(uint32_t pid), uint64_t now,
                                  uint64_t horizon);

/* Calls `visit` at least once for each module of each address space. */
void process_table_visit_modules(const struct process_table *table,
                                 void (*visit)(const struct module *module));
