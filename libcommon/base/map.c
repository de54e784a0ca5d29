/* Open addressing with linear probing, at most three quarters full. */
#include "base/map.h"

#include <stdlib.h>

#include "base/hash.h"

void map_deinit(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

void map_deinit_with_values(struct map *map)
{
    MAP_FOR_EACH (slot, map)
        free(slot->value);
    map_deinit(map);
}

/* Returns the slot that holds `key`, or the free one where it would go. */
static struct map_slot *probe(const struct map *map, uint64_t key)
{
    const size_t mask = map->capacity - 1;
    size_t index = hash_word(key) & mask;

    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & mask;
    return &map->slots[index];
}

static bool grow(struct map *map)
{
    struct map grown = {.capacity = MAX(map->capacity * 2, 16), .count = map->count};

    grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
    if (!grown.slots)
        return false;
    MAP_FOR_EACH (slot, map)
        *probe(&grown, slot->key) = *slot;
    free(map->slots);
    *map = grown;
    return true;
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? probe(map, key)->value : NULL;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    if (map->count >= map->capacity / 4 * 3 && !grow(map))
        return false;

    struct map_slot *slot = probe(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){.key = key, .value = value};
    return true;
}

void *map_remove(struct map *map, uint64_t key)
{
    void *value = map_get(map, key);
    if (!value)
        return NULL;

    struct map_slot *slot = probe(map, key);
    slot->value = NULL;
    map->count--;

    /* The rest of the cluster may have probed past the new gap, so it is inserted again. */
    const size_t mask = map->capacity - 1;
    for (size_t i = ((size_t)(slot - map->slots) + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        const struct map_slot moved = map->slots[i];

        map->slots[i].value = NULL;
        *probe(map, moved.key) = moved;
    }
    return value;
}

const struct map_slot *map_next(const struct map *map, const struct map_slot *slot)
{
    for (size_t i = slot ? (size_t)(slot - map->slots) + 1 : 0; i < map->capacity; i++)
        if (map->slots[i].value)
            return &map->slots[i];
    return NULL;
}
