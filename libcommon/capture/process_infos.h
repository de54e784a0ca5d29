/* The user-space half of bpf/lib/process_infos.h: works out each process's info as its files are mapped. */
#pragma once

#include "base/text.h"
#include "capture/tracker.h"
#include "runtimes/runtime.h"

struct process_infos;

/* Before `bpf` is loaded. There will be at most so many `processes` among the targets. */
void process_infos_configure(struct bpf_object *bpf, bool is_wanted, size_t processes);

/* `runtimes` must outlive the result. Their context says whether labels are wanted. */
struct error *process_infos_new(const struct bpf_object *bpf, const struct runtimes *runtimes,
                                struct process_infos **result);
void process_infos_free(struct process_infos *infos);
DEFINE_AUTO(process_infos)

/* Call this with each of the tracker's events. */
struct error *process_infos_on_event(struct process_infos *infos, const struct process_event *event);

/* Tells BPF about the processes that have changed. */
struct error *process_infos_update(struct process_infos *infos, struct tracker *tracker);

/* Whether process_infos_update() left some for its next call. */
bool process_infos_has_work(const struct process_infos *infos);

/* Whether any process has something for BPF to read. */
bool process_infos_has_any(const struct process_infos *infos);

/* Whether the process has labels that we read, though BPF may not know that yet. */
bool process_infos_has_labels(const struct process_infos *infos, uint32_t pid);

/* Before a module is freed. */
void process_infos_forget(struct process_infos *infos, const struct module *module);
