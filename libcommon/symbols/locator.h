/*
 * Finds the files that hold a module's code and its symbols. They are matched by build id, never by name.
 *
 * In order: those that the user supplied, the module's own, a debug file by build id and then by
 * .gnu_debuglink (in the module's root, then in ours), and debuginfod. Each step waits until it is needed.
 * The locator owns the objects that it opens.
 */
#pragma once

#include "base/text.h"
#include "elf/module.h"
#include "symbols/downloader.h"
#include "symbols/supplied.h"

struct locator_options {
    struct path_list supplied; /* files, directories and bare names */
    bool debuginfod;           /* ask the servers in DEBUGINFOD_URLS, if it is set */
    struct download_progress progress;
    uint64_t max_memory; /* as --max-memory set it, for a warning */
};

struct dwarf_file;
struct locator;
struct spans;

/* Fails if something supplied is missing, unreadable or not ELF. */
struct error *locator_new(const struct locator_options *options, struct locator **result);
void locator_free(struct locator *locator);
DEFINE_AUTO(locator)

/* Returns a file with the module's code, or NULL. */
struct object *locator_program(struct locator *locator, const struct module *module);

/*
 * For a table that is part of the program, and that a debug file lacks unless a store's extraction added it.
 * Calls `open` on the module's files in turn, and returns its first result that is not NULL.
 */
void *locator_open_table(struct locator *locator, const struct module *module,
                         void *(*open)(const struct object *file));

/* Returns the `index`th file that may have the module's symbols, best first; NULL after the last. */
struct object *locator_file(struct locator *locator, const struct module *module, size_t index);

/* The same, but never waits for a download. */
struct object *locator_local_file(struct locator *locator, const struct module *module, size_t index);

/* Returns the file that `referrer`, one of the module's, shares its DWARF with (dwz); or NULL. */
struct object *locator_alternate(struct locator *locator, const struct module *module,
                                 const struct object *referrer);

/*
 * Opens the DWARF of `object`, one of the module's files, with its dwz alternate, and indexes its units.
 * False if it describes no code. Call dwarf_file_deinit() whatever the result.
 */
bool locator_open_dwarf(struct locator *locator, const struct module *module, const struct object *object,
                        struct dwarf_file *file, struct spans *units);

/* Returns what to call the module: for one known only by its build id, the name of the file that matched. */
const char *locator_module_name(struct locator *locator, const struct module *module);

/* Notes, for a warning, that the module's files do not fit its return addresses. */
void locator_note_mismatch(struct locator *locator, const struct module *module);

/* Notes, for a warning, that part of the module's DWARF is missing. `problem` says which, and what to do. */
void locator_note_lost_inlines(struct locator *locator, const struct module *module, const char *problem);

struct supplied *locator_supplied(const struct locator *locator);

bool locator_may_download(const struct locator *locator);

/* Closes the files that were opened for a module, unless another still uses them. */
void locator_forget(struct locator *locator, const struct module *module);

/* Appends the lines of supplied_warnings(); and, if `after_run`, one if a file exceeded a memory limit. */
void locator_warnings(const struct locator *locator, bool after_run, struct text *lines);
