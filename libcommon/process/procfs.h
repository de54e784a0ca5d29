/* What /proc says about running processes. `proc` is a descriptor from procfs_open(). */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"
#include "elf/build_id.h"

/* A mapping as the kernel describes it, in /proc or in a perf record. */
struct mapping_record {
    uint32_t tid;  /* a thread through which the address space can be reached */
    uint64_t time; /* when the description was true */
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    const char *path;
    struct build_id build_id; /* there is either this, ... */
    dev_t device;             /* ... or these two */
    uint64_t inode;
    bool is_data; /* not executable; only /proc tells of those */
};

NAMED_VECTOR(pid_list, uint32_t);

struct procfs_path {
    char text[32];
};

/* Returns "TID/NAME", for use relative to `proc`. */
struct procfs_path procfs_path(uint32_t tid, const char *name);

/* Opens a /proc that numbers processes as our pid namespace does, mounting a private one if need be. */
struct error *procfs_open(int *proc);

/* Appends the numbers among the names in `path`: processes for ".", threads for "PID/task". */
struct error *procfs_list(int proc, const char *path, struct pid_list *ids);

/* Opens a thread's root directory with O_PATH. -1 on failure. */
int procfs_open_root(int proc, uint32_t tid);

/* Returns the last number on the line of a thread's status that starts with `key`. */
uint32_t procfs_status_id(int proc, uint32_t tid, const char *key, uint32_t otherwise);

/* Finds the process that a thread belongs to. False if there is no such thread. */
bool procfs_process_of(int proc, uint32_t tid, uint32_t *pid);

/* Parses a line of /proc/PID/maps, which the record then points into. Returns whether it is executable. */
bool procfs_parse_mapping(char *line, struct mapping_record *record);

typedef struct error *mapping_visitor(void *context, const struct mapping_record *record);

/* Visits the executable mappings of a process. One that is gone has none. */
struct error *procfs_visit_mappings(int proc, uint32_t pid, mapping_visitor *visit, void *context);

/* The same for all of its mappings. */
struct error *procfs_visit_all_mappings(int proc, uint32_t pid, mapping_visitor *visit, void *context);

struct process_stat {
    char name[64]; /* only a kernel thread's is longer than 15 bytes */
    uint32_t parent;
    bool has_execed; /* since it was forked */
    bool is_kernel_thread;
};

/* False if there is no such process. */
bool procfs_read_stat(int proc, uint32_t pid, struct process_stat *stat);

/* In nanoseconds, though the kernel gives hundredths of a second. */
struct process_times {
    uint64_t own;      /* on a CPU */
    uint64_t children; /* the same, of those that it has waited for */
    uint64_t started;  /* by CLOCK_BOOTTIME */
};

/* False if there is no such process or thread. */
bool procfs_read_times(int proc, uint32_t id, bool is_thread, struct process_times *times);

bool process_exists(uint32_t pid);

/* False once the thread has begun to exit, or has been killed. */
bool thread_is_live(int proc, uint32_t tid);

/*
 * Returns the oldest live thread of a process, or 0. Through a main thread that has exited, /proc and uprobes
 * find no memory.
 */
uint32_t live_thread_of(int proc, uint32_t pid);

struct root {
    uint64_t identity;
    int fd;
    size_t references;
};

/*
 * The root directories of containers, held open so that their debug files can be found after they have
 * exited. All zeros is an empty set.
 */
struct roots {
    VECTOR(struct root) held;
};

void roots_deinit(struct roots *roots);

/* Returns the root directory of a thread, which the set owns; -1 if it is ours or cannot be had. */
int roots_hold(struct roots *roots, int proc, uint32_t tid);

/* Undoes one roots_hold() that returned `fd`. */
void roots_release(struct roots *roots, int fd);
