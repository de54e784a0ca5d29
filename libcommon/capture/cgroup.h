/* A cgroup, of the version 2 hierarchy, as a target. */
#pragma once

#include "process/procfs.h"

struct cgroup;

struct error *cgroup_open(const char *path, struct cgroup **result);
void cgroup_free(struct cgroup *cgroup);
DEFINE_AUTO(cgroup)

/* Returns the id that BPF knows it by. */
uint64_t cgroup_id(const struct cgroup *cgroup);

/* Appends the processes in it and below it. */
struct error *cgroup_list_processes(const struct cgroup *cgroup, struct pid_list *pids);

/* Whether it has been removed, or has had processes and then none for a second: longer than a restart
 * takes. */
bool cgroup_has_ended(struct cgroup *cgroup);
