/*
 * A return probe replaces the return address, which breaks whatever reads that: Go's runtime, the unwinder of
 * exceptions, a switch of coroutines. There a call's end is seen by probes on its return instructions.
 */
#pragma once

#include "dwarf/call_frame.h"
#include "elf/instruction.h"
#include "probe/sites/user_sites.h"
#include "runtimes/go/pclntab.h"

/* Set the context, and leave the rest zero. */
struct exit_finder {
    const struct user_context *context;
    struct decoder *decoder;

    const struct module *module; /* the last that was asked about; the rest is of that */
    bool is_hazardous;
    bool users_may_unwind;
    struct go_table *go;
    struct function_ranges ranges;
};

void exit_finder_deinit(struct exit_finder *finder);

/*
 * Appends a site for each return instruction of the function at `entry`; or none, if a return probe is to be
 * used. A call that `is_timed` is followed through direct tail calls, so the sites may be those of other
 * functions too. Any other keeps its return probe, unless it is Go's.
 *
 * Those other functions can also be called directly, and must not then end a call that was left midway. So
 * the jumps to them, and their entries, get sites as well.
 */
struct error *exits_find(struct exit_finder *finder, const struct user_site *entry, bool is_timed,
                         struct user_sites *exits);
