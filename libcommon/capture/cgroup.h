/* A cgroup, of either version, as a target. */
#pragma once

#include "bpf/abi/records.h"
#include "process/procfs.h"

struct cgroup;

/* With `may_return`, a cgroup that is made anew at `path` takes its place. `path` must outlive the result. */
struct error *cgroup_open(const char *path, bool may_return, struct cgroup **result);
void cgroup_free(struct cgroup *cgroup);
DEFINE_AUTO(cgroup)

/* Tells BPF where to look for it. */
struct error *cgroup_configure(const struct cgroup *cgroup, struct cgroup_settings *settings);

/* Returns the id that BPF knows it by, in its hierarchy. */
uint64_t cgroup_id(struct cgroup *cgroup);

/* Returns a descriptor for its directory, which the cgroup owns; or -1 if it is of version 1. */
int cgroup_directory(const struct cgroup *cgroup);

/* Appends the processes in it and below it. */
struct error *cgroup_list_processes(const struct cgroup *cgroup, struct pid_list *pids);

/* Whether it has been removed for good, or has had processes and then none for a second: longer than a
 * restart takes. */
bool cgroup_has_ended(struct cgroup *cgroup);
