/*
 * The scope of each kind of probe site. Each function fills in a `scope` that has only its `kernel_types` and
 * `is_return` set. In a return probe the arguments are bound `at_entry`, and `retval` is bound.
 */
#pragma once

#include "base/map.h"
#include "probe/sites/attachment.h"
#include "probe/sites/tracefs.h"

/* How a probe on a kernel function gets its arguments. */
enum kernel_hook {
    HOOK_KPROBE,
    HOOK_KPROBE_INSIDE,  /* at an offset, where parameters may have left their registers */
    HOOK_KPROBE_SYSCALL, /* on a system call's wrapper, whose one argument points to the user's registers */
    HOOK_FENTRY,
};

/* Calls whichever of the next three suits the site. `tracefs` is open, if it is a tracepoint. */
struct error *scope_for_kernel_site(struct scope *scope, const struct attachment *site, int tracefs);

struct error *scope_for_kernel_function(struct scope *scope, const char *name, enum kernel_hook hook);
struct error *scope_for_tracepoint(struct scope *scope, const struct tracepoint *tracepoint);

/* For sys_NAME through its tracepoints: argN, the parameters, and args->NAME. `exit` may be NULL. */
struct error *scope_for_syscall(struct scope *scope, const struct tracepoint *enter,
                                const struct tracepoint *exit);

/* Holds the DWARF of the programs that scopes were made for. All zeros but `locator` is an empty one. */
struct user_types {
    struct locator *locator;
    struct map by_module;
};

void user_types_deinit(struct user_types *types);

/*
 * For a function or a USDT probe. Parameters are bound by name only `with_dwarf`, since that is costly to
 * open. Without it the kernel's types are withheld too, or its `struct request` would pass for the program's.
 */
struct error *scope_for_user_site(struct scope *scope, const struct user_site *site, struct user_types *types,
                                  bool with_dwarf);

/* The part of that which needs DWARF: the program's own types, and the parameters by name. */
struct error *scope_bind_from_dwarf(struct scope *scope, const struct user_site *site,
                                    struct user_types *types);

/* Lets the scope find the global variables of the site's file. Call it after scope_bind_from_dwarf(). */
void scope_bind_globals(struct scope *scope, const struct user_site *site, struct locator *locator);
