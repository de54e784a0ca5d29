/* The signals that end a run, as a descriptor to wait on. */
#pragma once

#include "capture/command.h"

/*
 * Blocks SIGINT, SIGTERM and SIGHUP, and ignores SIGPIPE. With a `command`, it also blocks those that are
 * only passed on. Call it before starting any thread.
 */
struct error *signals_open(const struct command *command, int *fd);

/* Takes the signals that have arrived, and passes them on to `command` if that is running.
 * True if one ends the run. */
bool signals_take(int fd, const struct command *command);
