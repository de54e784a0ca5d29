/* The user-space half of bpf/process_layouts.h: works out each process's layout as its files are mapped. */
#pragma once

#include "base/text.h"
#include "capture/tracker.h"

struct layouts;

/* Before `bpf` is loaded. */
void layouts_configure(struct bpf_object *bpf, bool is_wanted);

/* Warnings about files are appended to `warnings`, one a line, which must outlive the result. */
struct error *layouts_new(const struct bpf_object *bpf, struct text *warnings, struct layouts **result);
void layouts_free(struct layouts *layouts);
DEFINE_AUTO(layouts)

/* For the tracker. */
struct process_listener layouts_listener(struct layouts *layouts);

/* Tells BPF about the processes that have changed. */
struct error *layouts_update(struct layouts *layouts, struct tracker *tracker);

/* Whether the process publishes labels, though BPF may not know that yet. */
bool layouts_has_labels(const struct layouts *layouts, uint32_t pid);

/* Whether layouts_update() left some for its next call. */
bool layouts_has_work(const struct layouts *layouts);
