/*
 * Numbers the distinct lists of labels in an aggregate, in bounded memory.
 *
 * An id for each request would grow it without end. So past a limit, an application's key that has many
 * values gets "(other)" in place of any new one. Keys with few values, such as a tenant, stay as they are.
 */
#pragma once

#include "base/error.h"
#include "base/interner.h"
#include "base/map.h"
#include "labels/labels.h"

enum {
    LABEL_TABLE_MAX_STRINGS = 65536,
};

/* How much may still be added. */
enum label_room {
    ROOM_UNLIMITED,
    ROOM_FOR_ALL,
    ROOM_FOR_FEW, /* even a known value of a key with many reads "(other)" */
    ROOM_FOR_NONE,
};

/* All zeros is an empty table. */
struct label_table {
    struct interner strings;
    struct interner lists;
    struct map value_counts; /* by interned key */
    size_t own_strings;      /* that applications chose */
};

void label_table_deinit(struct label_table *table);

struct label_number {
    uint32_t id;
    bool is_known; /* false only with ROOM_FOR_NONE */
    bool was_folded;
};

/* Changes `labels` to the table's own copies. */
struct error *label_table_number(struct label_table *table, struct label_list *labels, enum label_room room,
                                 struct label_number *number);

/* Equal lists are at one address. */
const struct label *label_table_list(const struct label_table *table, uint32_t id, size_t *count);
