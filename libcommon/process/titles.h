/*
 * The titles that processes had during a run: their command lines, which servers rewrite to say what each
 * process is doing. A command line may hold secrets, so they are read only when the user has asked for them.
 */
#pragma once

#include "base/error.h"

struct process_titles;

/* `proc` is a descriptor from procfs_open(), and must outlive the result. */
struct error *process_titles_new(int proc, struct process_titles **result);
void process_titles_free(struct process_titles *titles);
DEFINE_AUTO(process_titles)

/* Reads a process's title now, if it is new here or that `may_have_changed`, and at each poll until it exits.
 */
struct error *process_titles_watch(struct process_titles *titles, uint32_t pid, bool may_have_changed);

/* For a pid that has been given to a new process. */
void process_titles_forget(struct process_titles *titles, uint32_t pid);

/* Call it several times a second. With many processes it skips turns, to keep to a fiftieth of the time. */
void process_titles_poll(struct process_titles *titles);

/*
 * Returns the title that the process had most often while its name was `comm`, which may be NULL for its
 * latest; or NULL if none was read. It is not yet safe to print, and lasts until `titles`, which may be NULL,
 * changes.
 */
const char *process_titles_find(const struct process_titles *titles, uint32_t pid, const char *comm);

/* After a report: forgets the processes that have exited, and the titles of the rest. */
struct error *process_titles_reset(struct process_titles *titles);
