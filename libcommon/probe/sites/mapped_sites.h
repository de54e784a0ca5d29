/* Checks a uprobe's site against what a running process has mapped, and against the file as it is now. */
#pragma once

#include "probe/sites/attachment.h"

/* Whether any part of the file is mapped, as code or not. */
bool process_maps_file(int proc, uint32_t pid, const struct module *module);

/* Warns, once, if the process runs a site's code from somewhere that a uprobe on the file does not reach. */
void mapped_sites_check(int proc, uint32_t pid, const struct attachments *sites, struct text *warnings);

/* Warns, once, if the path of a probed file leads to another by now. */
void probed_paths_check(const struct attachments *sites, struct text *warnings);

/* Reads the file as it is now. */
uint64_t bytes_at_site(const struct user_site *site);

/* Returns a probed file that has been overwritten, so that a site's instruction is gone; or NULL. */
const struct module *find_overwritten_file(const struct attachments *sites);

/* Whether the kernel would find the site's semaphore in this process now, and not a copy of its page. */
bool semaphore_is_reachable(int proc, uint32_t pid, const struct user_site *site);
