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

/* Appends the files that are forms of `module`. They stay the set's. */
struct error *supplied_match(struct supplied *supplied, const struct module *module,
                             struct object_list *files);

/* Gives back one of those. A file from a directory is closed once no module has it. */
void supplied_unref(struct supplied *supplied, const struct object *object);

/* Returns a file that has this build id, whatever is in it; or NULL. It stays the set's. */
struct object *supplied_find(struct supplied *supplied, const struct build_id *id);

/* Appends a line for each file that cannot match anything; and, `after_run`, for each that did not. */
void supplied_warnings(const struct supplied *supplied, bool after_run, struct text *lines);
