/* The kernel's list of tracepoints and traceable functions. */
#pragma once

#include "base/text.h"
#include "probe/sites/tracepoint.h"

/* Opens the host's tracefs or, if it has none mounted, a private one that nobody else sees. */
struct error *tracefs_open(int *tracefs);

/* Leaves `found` false if there is no such tracepoint. */
struct error *tracefs_read_tracepoint(int tracefs, const char *category, const char *name,
                                      struct tracepoint *tracepoint, bool *found);

/* `group` is a tracepoint's category, or NULL. */
typedef struct error *name_visitor(void *context, const char *group, const char *name);

struct error *tracefs_visit_tracepoints(int tracefs, name_visitor *visit, void *context);

/* Visits the kernel's functions: those that can be probed if `tracefs` is open and says which, else all. */
struct error *tracefs_visit_functions(int tracefs, name_visitor *visit, void *context);
