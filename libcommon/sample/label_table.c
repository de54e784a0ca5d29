#include "sample/label_table.h"

#define OTHER "(other)"

enum {
    FEW_VALUES = 1000,
    MAX_KEYS = 256,
};

void label_table_deinit(struct label_table *table)
{
    interner_deinit(&table->strings);
    interner_deinit(&table->lists);
    map_deinit(&table->value_counts);
}

static const char *known(const struct label_table *table, const char *string)
{
    uint32_t id;

    return interner_find(&table->strings, string, strlen(string), &id)
               ? table->strings.entries.items[id].bytes
               : NULL;
}

/* Is 0 for a key that has not come up. Its first value counts even if another key had that before. */
static size_t value_count(const struct label_table *table, const char *key)
{
    return (uintptr_t)map_get(&table->value_counts, (uintptr_t)key);
}

/* Returns whether it changed the label. */
static bool fold(const struct label_table *table, struct label *label, enum label_room room)
{
    const size_t values = value_count(table, known(table, label->key));

    if (!values && table->value_counts.count >= MAX_KEYS)
        label->key = OTHER;
    else if (values < FEW_VALUES || (room == ROOM_FOR_ALL && (table->own_strings < LABEL_TABLE_MAX_STRINGS ||
                                                              known(table, label->value))))
        return false;
    label->value = OTHER;
    return true;
}

static struct error *keep(struct label_table *table, struct label *label, bool is_own)
{
    TRY_ALLOC(label->key = interner_string(&table->strings, label->key));

    const size_t before = table->strings.entries.count;
    if (label->value)
        TRY_ALLOC(label->value = interner_string(&table->strings, label->value));
    if (is_own && (table->strings.entries.count > before || !value_count(table, label->key))) {
        table->own_strings++;
        TRY_ALLOC(map_put(&table->value_counts, (uintptr_t)label->key,
                          (void *)(value_count(table, label->key) + 1)));
    }
    return NULL;
}

/* Keys that were folded are all one, and a JSON object may have a key only once. */
static void drop_repeated_others(struct label_list *labels)
{
    bool has_other = false;
    size_t kept = 0;

    VECTOR_FOR_EACH (label, labels) {
        const bool is_other = label->key && !strcmp(label->key, OTHER);

        if (!is_other || !has_other)
            labels->items[kept++] = *label;
        has_other |= is_other;
    }
    labels->count = kept;
}

struct error *label_table_number(struct label_table *table, struct label_list *labels, enum label_room room,
                                 struct label_number *number)
{
    *number = (struct label_number){.is_known = true};
    VECTOR_FOR_EACH (label, labels) {
        const bool is_own = label->value && !label_is_builtin(label->key);

        number->was_folded |= is_own && room != ROOM_UNLIMITED && fold(table, label, room);
        if (room != ROOM_FOR_NONE)
            TRY(keep(table, label, is_own));
        else if (!(label->key = known(table, label->key)) ||
                 (label->value && !(label->value = known(table, label->value))))
            number->is_known = false;
    }
    drop_repeated_others(labels);

    const void *items = labels->count ? (const void *)labels->items : "";
    const size_t size = labels->count * sizeof(*labels->items);
    if (room != ROOM_FOR_NONE)
        TRY_ALLOC(interner_add(&table->lists, items, size, &number->id));
    else if (number->is_known)
        number->is_known = interner_find(&table->lists, items, size, &number->id);
    return NULL;
}

const struct label *label_table_list(const struct label_table *table, uint32_t id, size_t *count)
{
    *count = table->lists.entries.items[id].size / sizeof(struct label);
    return table->lists.entries.items[id].bytes;
}
