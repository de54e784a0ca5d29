/* Where a report goes: stdout, or a file that appears whole or not at all. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/error.h"
#include "base/text.h"

struct output;

/*
 * `path` is NULL or "-" for stdout. It fails now, rather than after the run, if the file cannot be written.
 * While `interrupt` is readable, a stalled reader is not waited for.
 */
struct error *output_open(const char *path, int interrupt, struct output **result);

/* The same for a file that is replaced again and again, and so must be a regular one if it exists. */
struct error *output_open_regular(const char *path, struct output **result);

/* Without output_commit(), an earlier file of that name stays as it was. */
void output_free(struct output *output);
DEFINE_AUTO(output)

FILE *output_stream(const struct output *output);
int output_fd(const struct output *output);

struct terminal_size {
    uint32_t lines;
    uint32_t columns;
};

/* Returns zeros if it is no terminal. */
struct terminal_size output_terminal_size(const struct output *output);

/* While this is set, what the reader is not ready for waits in a backlog, for output_flush() to retry. */
void output_set_deferring(struct output *output, bool may_defer);
bool output_has_backlog(const struct output *output);

/* Whether the reader is so far behind that nothing more should be written for now. */
bool output_is_backed_up(const struct output *output);

/* Flushes. A closed pipe is an error whose code is EPIPE. */
struct error *output_flush(struct output *output);

/* Flushes, puts the file in place, and closes it, so that a reader sees the end even if we stay. */
struct error *output_commit(struct output *output);

/* The same, but fails with EEXIST rather than replace a file, and leaves nothing behind if it fails. */
struct error *output_commit_new(struct output *output);

bool output_path_is_stdout(const char *path);

/*
 * Replaces `path` with what strftime() makes of `pattern` for a time since 1970, in nanoseconds. If that file
 * exists, "-2" or a higher number goes before its ending, so that no earlier report is lost.
 */
struct error *rotation_name(const char *pattern, uint64_t time, struct text *path);

/* The name that was given out last. All zeros before the first. */
struct rotation {
    char name[PATH_MAX];
    uint32_t copy;
};

/* The same, but the numbers go on from there, so that a file which has been removed leaves a gap. */
struct error *rotation_next(struct rotation *rotation, const char *pattern, uint64_t time, struct text *path);
