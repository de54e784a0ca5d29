/*
 * One unit's line table, DWARF 2 to 5.
 *
 * This does not go through libdw, for three reasons. libdw takes .debug_line when a file is opened or never,
 * and most runs want no lines. It sorts all rows into one list, so those of a discarded function, which
 * count up from address 0, end up among the rows of real code. And it reads past the end of a path that has
 * none.
 */
#pragma once

#include "base/arena.h"
#include "dwarf/file.h"

struct path_entry {
    const char *name;
    uint64_t directory;    /* of a file: an index */
    const char *full_path; /* of a file: made on first use */
};

NAMED_VECTOR(path_entries, struct path_entry);

struct source_paths {
    const char *comp_dir; /* the unit's DW_AT_comp_dir, or "" */
    struct path_entries directories, files;
};

/* Returns a file's path, joined with its directories; or NULL. It may be allocated in `arena`. */
const char *source_paths_get(struct source_paths *paths, uint64_t index, struct arena *arena);

struct line_row {
    uint64_t elf_address;
    uint32_t file; /* an index into `paths` */
    uint32_t line;
};

NAMED_VECTOR(line_rows, struct line_row);

struct line_table {
    struct source_paths paths;
    struct line_rows rows;  /* one sequence after another, each sorted */
    VECTOR(size_t) starts;  /* the first row of each sequence, and then the number of rows */
    struct spans sequences; /* an owner is an index into `starts` */
};

/* Returns the end of the prologue of the function at `die_offset`, whose code spans `entry` to `end`; `entry`
 * if unknown. */
uint64_t line_table_body_start(const struct dwarf_file *file, uint64_t die_offset, uint64_t entry,
                               uint64_t end);

/* Reads the table at the cursor, and moves past it. What is damaged is left out. NULL if memory ran out. */
struct line_table *line_table_new(const struct dwarf_file *file, struct reader *section,
                                  const char *comp_dir);
void line_table_free(struct line_table *table);
DEFINE_AUTO(line_table)

/* Returns the row that covers `elf_address`, or NULL. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t elf_address);
