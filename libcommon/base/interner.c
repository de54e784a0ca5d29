#include "base/interner.h"

#include "base/hash.h"

void interner_deinit(struct interner *interner)
{
    free(interner->entries.items);
    free(interner->slots);
    arena_deinit(&interner->storage);
    *interner = (struct interner){0};
}

/* Returns the slot that holds `key`, or the free one where it would go. */
static uint32_t *probe(const struct interner *interner, const struct interned *key)
{
    const size_t mask = interner->slot_count - 1;

    for (size_t index = key->hash & mask;; index = (index + 1) & mask) {
        uint32_t *slot = &interner->slots[index];
        if (!*slot)
            return slot;

        const struct interned *entry = &interner->entries.items[*slot - 1];
        if (entry->hash == key->hash && entry->size == key->size &&
            (!key->size || !memcmp(entry->bytes, key->bytes, key->size)))
            return slot;
    }
}

static bool grow(struct interner *interner)
{
    const size_t slot_count = MAX(interner->slot_count * 2, 64);
    uint32_t *slots = calloc(slot_count, sizeof(*slots));

    if (!slots)
        return false;
    free(interner->slots);
    interner->slots = slots;
    interner->slot_count = slot_count;
    for (uint32_t id = 0; id < interner->entries.count; id++)
        *probe(interner, &interner->entries.items[id]) = id + 1;
    return true;
}

static struct interned make_key(const void *bytes, size_t size)
{
    return (struct interned){
        .bytes = bytes, .size = (uint32_t)size, .hash = (uint32_t)hash_bytes(bytes, size)};
}

bool interner_find(const struct interner *interner, const void *bytes, size_t size, uint32_t *id)
{
    if (!interner->slots || size > UINT32_MAX)
        return false;

    const struct interned key = make_key(bytes, size);
    const uint32_t *slot = probe(interner, &key);
    if (*slot)
        *id = *slot - 1;
    return *slot;
}

bool interner_add(struct interner *interner, const void *bytes, size_t size, uint32_t *id)
{
    if (size > UINT32_MAX || (interner->entries.count >= interner->slot_count / 2 && !grow(interner)))
        return false;

    struct interned key = make_key(bytes, size);
    uint32_t *slot = probe(interner, &key);
    if (!*slot) {
        key.bytes = arena_copy(&interner->storage, bytes, size);
        if (!key.bytes || !VECTOR_PUSH(&interner->entries, key))
            return false;
        *slot = (uint32_t)interner->entries.count;
    }
    *id = *slot - 1;
    return true;
}

const char *interner_string(struct interner *interner, const char *string)
{
    uint32_t id;

    return interner_add(interner, string, strlen(string), &id) ? interner->entries.items[id].bytes : NULL;
}
