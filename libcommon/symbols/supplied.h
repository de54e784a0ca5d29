/* The files and directories that the user named with --symbols. */
#pragma once

#include "base/text.h"
#include "elf/module.h"

NAMED_VECTOR(path_list, const char *);
NAMED_VECTOR(object_list, struct object *);

struct supplied;

/* Fails if one of `paths` is missing, unreadable or not ELF. */
struct error *supplied_open(const struct path_list *paths, struct supplied **result);
void supplied_free(struct supplied *supplied);
DEFINE_AUTO(supplied)

/* Appends the files that are builds or debug files of `module`'s program. `supplied` still owns them. */
struct error *supplied_match(struct supplied *supplied, const struct module *module,
                             struct object_list *files);

/* Drops the reference that supplied_match() took. A file from a directory is closed with its last one. */
void supplied_unref(struct supplied *supplied, const struct object *object);

/* Returns a file that has this build id, whatever is in it; or NULL. `supplied` still owns it. */
struct object *supplied_find(struct supplied *supplied, const struct build_id *id);

/*
 * Returns in turn the paths of the .dwo and .dwp files that have this base name, then of those that the user
 * named, and then NULL. `cursor` is 0 at first.
 */
const char *supplied_next_split(const struct supplied *supplied, const char *name, size_t *cursor);

/* Notes that the file at `path` has matched, if it is one of those. */
void supplied_note_use(struct supplied *supplied, const char *path);

/* Appends a line for each file that cannot match anything; and, `after_run`, for each that did not. */
void supplied_warnings(const struct supplied *supplied, bool after_run, struct text *lines);
