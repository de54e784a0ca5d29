/*
 * Finds the sites in the kernel that a probe names.
 *
 * A function is hooked by a kprobe, or by fentry where the kernel has none; its return by fexit if it can be.
 * A system call is hooked by its tracepoints, which give its real arguments whatever the
 * kernel calls its wrappers.
 */
#pragma once

#include "probe/sites/attachment.h"

bool kernel_has_kprobes(void);

/* Must outlive the attachments that it finds. */
struct kernel_finder {
    struct type_source *types; /* from btf_types_new() */
    int tracefs;               /* -1 until needed */
    bool has_kprobes;
    struct arena arena;
};

void kernel_finder_deinit(struct kernel_finder *finder);

/* Appends the probe's one site, and any warnings. If there is none, the error names what to use. */
struct error *kernel_sites_find(struct kernel_finder *finder, const struct probe *probe,
                                struct attachments *found, struct text *warnings);

/* Appends the sites whose names pass `name` and, for tracepoints, whose categories pass `group`. */
struct error *kernel_sites_match(struct kernel_finder *finder, const struct probe *probe,
                                 struct name_filter group, struct name_filter name,
                                 struct attachments *found);

/* Warns of copies that the compiler made of the probed functions. Reads every symbol, which takes 50 ms. */
void kernel_sites_warn_of_clones(const struct attachments *sites, struct text *warnings);
