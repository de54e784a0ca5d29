/* The user-space half of bpf/lib/process_layouts.h: works out each process's layout as its files are mapped.
 */
#pragma once

#include "base/text.h"
#include "capture/tracker.h"
#include "runtimes/python/python_frames.h"

/* What it points to must outlive the layouts. */
struct layout_needs {
    bool labels;
    struct python_frames *python; /* NULL if Python is not read; else it is told of each interpreter */
    struct text *warnings;        /* about files, one a line */
};

struct layouts;

/* Before `bpf` is loaded. */
void layouts_configure(struct bpf_object *bpf, bool is_wanted);

struct error *layouts_new(const struct bpf_object *bpf, struct layout_needs needs, struct layouts **result);
void layouts_free(struct layouts *layouts);
DEFINE_AUTO(layouts)

/* To be told of each of the tracker's events. */
struct error *layouts_on_event(struct layouts *layouts, const struct process_event *event);

/* Tells BPF about the processes that have changed. */
struct error *layouts_update(struct layouts *layouts, struct tracker *tracker);

/* Whether layouts_update() left some for its next call. */
bool layouts_has_work(const struct layouts *layouts);

/* Whether the process has labels that we read, though BPF may not know that yet. */
bool layouts_has_labels(const struct layouts *layouts, uint32_t pid);

/* Before a module is freed. */
void layouts_forget(struct layouts *layouts, const struct module *module);
