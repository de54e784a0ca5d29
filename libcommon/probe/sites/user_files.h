/*
 * Finds the files that the library field of a probe means.
 *
 * What the target has loaded, or is going to, comes first. Failing that, a bare name means both the library
 * and the program on PATH that have it, as the target would find them.
 */
#pragma once

#include "elf/load_list.h"
#include "process/procfs.h"
#include "symbols/locator.h"

/* The targets whose libraries a probe names. With neither pids nor a command, they are the host's. */
struct user_context {
    int proc;
    struct pid_list pids; /* running processes: what they have loaded, or would load inside their own root */
    char *const *command; /* not yet started: what its loader would find */
    bool is_fixed;        /* the probes trap no process but `pids` */
};

struct user_file {
    struct module module;
    uint32_t tid;  /* of a running process that has it mapped, or 0 */
    uint64_t bias; /* what that process adds to ELF addresses */
};

NAMED_VECTOR(user_file_list, struct user_file *);

/* A target that has not loaded a library, or that never will. */
struct absence {
    uint32_t pid;               /* 0 for the command */
    const char *static_program; /* its program, if that is linked statically; else NULL */
};

/* Owns the files, and what sites point to. Start with only `context` and `locator`, which must outlive it. */
struct user_finder {
    const struct user_context *context;
    struct locator *locator;
    struct user_file_list opened;
    struct roots roots;
    struct arena arena;
    struct absence absence; /* the first of the latest search; all zeros if some target has the file */
    struct text warnings;   /* a line for each way in which the sites found so far may surprise the user */
};

void user_finder_deinit(struct user_finder *finder);

/* Appends each distinct file. That there is none is no error. */
struct error *user_files_find(struct user_finder *finder, const char *library, struct user_file_list *found);

/* Says why there was none. */
NEW_ERROR struct error *user_files_explain(const char *library);
