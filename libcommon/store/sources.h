/* Goes through the programs in files, directories and running processes, each build once. */
#pragma once

#include "base/interner.h"
#include "process/procfs.h"
#include "symbols/locator.h"

struct source_visitor {
    /* The module has an object, and lasts for the call. */
    struct error *(*module)(void *context, const struct module *module);
    /* Takes over an error, the walk's own or one from `module`. Nothing stops the walk. */
    void (*failure)(void *context, struct error *error);
    void *context;
};

/* Visits programs first, so that debug files are found beside them. Skips other files in a directory. */
void visit_sources(const struct path_list *paths, const struct pid_list *pids,
                   const struct source_visitor *visitor);
