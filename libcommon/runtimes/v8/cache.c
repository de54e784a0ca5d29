#include "runtimes/v8/v8.h"

#define MAX_CACHE_SIZE (32 << 20)

void v8_cache_deinit(struct v8_cache *cache)
{
    map_deinit(&cache->functions);
    map_deinit(&cache->scripts);
    map_deinit(&cache->code);
    map_deinit(&cache->frame_states);
    map_deinit(&cache->frames);
    arena_deinit(&cache->arena);
    *cache = (struct v8_cache){0};
}

void v8_cache_make_room(struct v8_cache *cache)
{
    const size_t slots = cache->functions.capacity + cache->code.capacity + cache->frames.capacity;

    if (cache->size + slots * sizeof(struct map_slot) > MAX_CACHE_SIZE)
        v8_cache_deinit(cache);
}

void *v8_cache_put(struct v8_cache *cache, struct map *table, uint64_t key, const void *item, size_t size)
{
    void *copy = (cache->size += size) <= 2 * MAX_CACHE_SIZE ? arena_copy(&cache->arena, item, size) : NULL;

    return copy && map_put(table, key, copy) ? copy : NULL;
}
