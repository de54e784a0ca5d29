/* The signals that end a run, as a descriptor to wait on. */
#pragma once

#include "capture/command.h"

/* Blocks SIGINT, SIGTERM and SIGHUP, and ignores SIGPIPE. Call it before starting any thread. */
struct error *signals_open(int *fd);

/* Takes the signals that have arrived, and passes them on to `command` if that is running. True if there were
 * any. */
bool signals_take(int fd, const struct command *command);
