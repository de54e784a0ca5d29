/* Tasks, and what hangs off them. Included by the architecture's file, after its `struct thread_struct`. */
#pragma once

#include "vmlinux/core.h"

/* task_struct.flags */
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000

/* A pid namespace is at most this deep. */
#define MAX_PID_NS_LEVEL 32

struct ns_common {
    unsigned int inum;
} KERNEL_TYPE;

struct pid_namespace {
    struct ns_common ns;
} KERNEL_TYPE;

struct mnt_namespace {
    struct ns_common ns;
} KERNEL_TYPE;

struct nsproxy {
    struct mnt_namespace *mnt_ns;
} KERNEL_TYPE;

struct upid {
    int nr;
    struct pid_namespace *ns;
} KERNEL_TYPE;

struct pid {
    unsigned int level;
    struct upid numbers[1];
} KERNEL_TYPE;

struct kernfs_node {
    __u64 id;
} KERNEL_TYPE;

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
} KERNEL_TYPE;

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
} KERNEL_TYPE;

struct css_set {
    struct cgroup *dfl_cgrp;
} KERNEL_TYPE;

struct mm_struct {
    unsigned long start_stack;
} KERNEL_TYPE;

struct task_struct {
    int pid; /* the thread's id */
    int tgid;
    unsigned int flags;
    unsigned int in_execve : 1;
    char comm[16];
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct css_set *cgroups;
    struct nsproxy *nsproxy;
    unsigned long sas_ss_sp; /* the alternate signal stack */
    unsigned long sas_ss_size;
    struct thread_struct thread;
} KERNEL_TYPE;
