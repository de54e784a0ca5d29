/* The source files that a line table's header lists. */
#pragma once

#include "base/arena.h"
#include "dwarf/file.h"

struct path_entry {
    const char *name;
    uint64_t folder;   /* of a file: an index */
    const char *whole; /* of a file: made on first use */
};

NAMED_VECTOR(path_entries, struct path_entry);

struct source_paths {
    const char *build_folder; /* the unit's DW_AT_comp_dir, or "" */
    struct path_entries folders, files;
};

/* Reads the two lists at the end of the header. False if they are damaged or memory ran out. */
MUST_USE bool source_paths_read(struct source_paths *paths, const struct dwarf_file *file,
                                struct reader *header, unsigned version, size_t offset_size);
void source_paths_deinit(struct source_paths *paths);

/* Returns a file's path, as whole as the compiler recorded it; or NULL. It may be made in `arena`. */
const char *source_paths_get(struct source_paths *paths, uint64_t index, struct arena *arena);
