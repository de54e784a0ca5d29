/* Tasks, and what hangs off them. Included by the architecture's file, after its `struct thread_struct`. */
#pragma once

#include "vmlinux/sched.h"

/* task_struct.flags */
#define PF_EXITING 0x00000004
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000

/* task_struct.__state */
#define TASK_UNINTERRUPTIBLE 0x002
#define TASK_DEAD 0x080
#define TASK_NOLOAD 0x400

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
    const char *name;
    __u64 id;
} KERNEL_TYPE;

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
} KERNEL_TYPE;

struct cgroup_root {
    int hierarchy_id;
} KERNEL_TYPE;

struct cgroup {
    struct cgroup_subsys_state self;
    struct cgroup_root *root;
    struct kernfs_node *kn;
} KERNEL_TYPE;

struct list_head {
    struct list_head *next;
} KERNEL_TYPE;

struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
} KERNEL_TYPE;

struct css_set {
    struct cgroup *dfl_cgrp;
    struct list_head cgrp_links; /* a cgrp_cset_link for each hierarchy */
} KERNEL_TYPE;

#define MAX_URETPROBE_DEPTH 64

struct xol_area {
    unsigned long vaddr; /* the return trampoline comes first in it */
} KERNEL_TYPE;

struct uprobes_state {
    struct xol_area *xol_area;
} KERNEL_TYPE;

struct return_instance {
    unsigned long stack; /* where the return address was */
    unsigned long orig_ret_vaddr;
    bool chained; /* a tail call, or a second probe: the next one has the same address */
    struct return_instance *next;
} KERNEL_TYPE;

struct uprobe_task {
    unsigned long vaddr;     /* of the probed instruction that is being stepped, ... */
    unsigned long xol_vaddr; /* ... and of its copy; else 0 */
    struct return_instance *return_instances;
    unsigned int depth;          /* of those */
    struct arch_uprobe *auprobe; /* came with the stack walk's knowing about a function's entry */
} KERNEL_TYPE;

struct maple_tree {
    void *ma_root;
} KERNEL_TYPE;

struct ma_state {
    struct maple_tree *tree;
} KERNEL_TYPE;

#define VM_EXEC 0x4

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    unsigned long vm_flags;
    unsigned long vm_pgoff;
    struct file *vm_file;
} KERNEL_TYPE;

struct mm_struct {
    struct maple_tree mm_mt;   /* of its vm_area_structs */
    struct task_struct *owner; /* only with memory cgroups */
    struct uprobes_state uprobes_state;
    unsigned long start_code; /* of the program, without its libraries */
    unsigned long end_code;
    unsigned long start_stack;
    unsigned long stack_vm; /* in pages */
} KERNEL_TYPE;

struct thread_info {
    __u32 cpu;
    __u32 status; /* on x86 only */
} KERNEL_TYPE;

struct task_struct {
    struct thread_info thread_info;
    int pid; /* the thread's id */
    int tgid;
    unsigned int flags;
    unsigned int __state;
    void *stack; /* the lowest address of its kernel stack */
    int on_cpu;
    int prio;
    struct sched_entity se;
    bool throttled;      /* since Linux 6.18, where a quota stops each task on its way to user space */
    unsigned long nvcsw; /* switches away from it: voluntary, and not */
    unsigned long nivcsw;
    void *blocked_on;      /* a mutex; since Linux 6.17, or with CONFIG_DEBUG_MUTEXES */
    unsigned long blocker; /* a mutex or any semaphore; with CONFIG_DETECT_HUNG_TASK_BLOCKER */
    __u64 start_time;
    __u64 self_exec_id; /* goes up at each exec */
    unsigned int in_execve : 1;
    char comm[16];
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct files_struct *files;
    struct uprobe_task *utask;
    struct bpf_local_storage *bpf_storage;
    struct css_set *cgroups;
    struct nsproxy *nsproxy;
    unsigned long sas_ss_sp; /* the alternate signal stack */
    unsigned long sas_ss_size;
    struct thread_struct thread;
#ifdef __TARGET_ARCH_arm64
    struct llist_head kretprobe_instances; /* the newest first */
#endif
} KERNEL_TYPE;

struct bpf_iter_meta {
    struct seq_file *seq;
} KERNEL_TYPE;

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task; /* NULL after the last */
} KERNEL_TYPE;
