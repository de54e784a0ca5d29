/* Opens the locator that the options ask for, with its progress and its warnings on the console. */
#pragma once

#include "session/console.h"
#include "session/options.h"

/* `console` must outlive the locator. */
struct error *symbol_files_open(const struct options *options, struct console *console,
                                struct locator **result);

/* See locator_warnings(). */
void symbol_files_warn(const struct locator *locator, bool after_run, struct console *console);
