/*
 * Finds the places in the kernel that a probe means.
 *
 * A function is hooked by a kprobe, or by fentry where the kernel has none; its return by fexit if it can be.
 * A system call is hooked by its tracepoints, which give its real arguments whatever the
 * kernel calls its wrappers.
 */
#pragma once

#include "probe/sites/attachment.h"

bool kernel_has_kprobes(void);

struct kernel_finder;

/* `types` is from btf_types_new(), and must outlive the finder, as the finder must its attachments. */
struct error *kernel_finder_new(struct type_source *types, struct kernel_finder **result);
void kernel_finder_free(struct kernel_finder *finder);
DEFINE_AUTO(kernel_finder)

/* Appends the probe's one site. If there is none, the error names what to use.
 * Warnings go to `warnings`, one a line. */
struct error *kernel_sites_find(struct kernel_finder *finder, const struct probe *probe,
                                struct attachments *found, struct text *warnings);

/* Appends the sites whose names pass `name` and, for tracepoints, whose categories pass `group`. */
struct error *kernel_sites_match(struct kernel_finder *finder, const struct probe *probe,
                                 struct name_filter group, struct name_filter name,
                                 struct attachments *found);

/* Fills in the scope of one of those sites. */
struct error *kernel_site_scope(struct kernel_finder *finder, const struct attachment *site,
                                struct scope *scope);

/* Warns of copies that the compiler made of the probed functions. Reads every symbol, which takes 50 ms. */
void kernel_sites_warn_of_clones(const struct attachments *sites, struct text *warnings);
