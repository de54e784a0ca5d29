/*
 * The command after "--". It is forked before anything else, so that it inherits nothing of ours, and waits
 * short of exec until the probes are live.
 */
#pragma once

#include <signal.h>

#include "base/error.h"
#include "base/macros.h"

struct command;

/* With `stdout_to_stderr`, what the command prints stays out of our report. */
struct error *command_prepare(char *const argv[], bool stdout_to_stderr, struct command **result);

/* A command that was never started exits without having run. One that was is left alone. */
void command_free(struct command *command);
DEFINE_AUTO(command)

uint32_t command_pid(const struct command *command);

/* Lets it call exec, and returns once that has succeeded or failed. */
struct error *command_start(struct command *command);

/* Whether it has been started, and not yet been waited for. */
bool command_is_running(const struct command *command);

/* Waits for it, and returns its exit status as a shell would give it. */
int command_wait(struct command *command);

/*
 * These three hold the command past its exec, until the dynamic loader has done something, by stepping it
 * from one system call to the next. Call this one just before it is started. False if ptrace is not allowed.
 */
bool command_ptrace_seize(uint32_t pid);

/* After it is started. True if it is now stopped with `is_done` true; false if it never got there. */
bool command_ptrace_until(uint32_t pid, bool (*is_done)(const void *context), const void *context);

/* Detaches and resumes it, whatever command_ptrace_until() returned. */
void command_ptrace_detach(uint32_t pid);
