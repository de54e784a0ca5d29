/* The signals that end a run, as a descriptor to wait on. */
#pragma once

#include "capture/command.h"

/*
 * Blocks SIGINT, SIGTERM and SIGHUP, and ignores SIGPIPE. With a `command`, it also blocks those that are
 * only passed on; and with `keeps_usr1`, SIGUSR1. Call it before starting any thread.
 */
struct error *signals_open(const struct command *command, bool keeps_usr1, int *fd);

/* Takes the signals that have arrived, and passes them on to `command` if that is running.
 * SIGUSR1 sets `got_usr1` instead, unless that is NULL. True if one ends the run. */
bool signals_take(int fd, const struct command *command, bool *got_usr1);
