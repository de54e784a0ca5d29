#include "capture/rule_cache.h"

#include "base/clock.h"

/* Nothing is ever removed: the rules of a process that has gone are never asked for, and get pushed out. */
static void put_rule(struct rule_bucket *buckets, uint64_t key, union walk_rule rule)
{
    struct rule_bucket *bucket = &buckets[key % RULE_BUCKETS];
    size_t way = 0;

    while (way < TABLE_WAYS && bucket->ways[way].bits &&
           (bucket->ways[way].check ^ bucket->ways[way].bits) != key)
        way++;
    /* At random, or two hot rules would push each other out for ever. */
    if (way == TABLE_WAYS)
        way = key_mix(key, clock_now()) % TABLE_WAYS;
    __atomic_store_n(&bucket->ways[way].bits, rule.bits, __ATOMIC_RELAXED);
    __atomic_store_n(&bucket->ways[way].check, key ^ rule.bits, __ATOMIC_RELAXED);
}

uint64_t rule_cache_teach(struct rule_bucket *buckets, const struct stack_record *record,
                          const struct walk_rules *steps)
{
    uint64_t key = record->key;

    VECTOR_FOR_EACH (step, steps)
        if (step->rule.base == WALK_IMPOSSIBLE)
            return 0;
    for (uint32_t depth = 0; depth < steps->count; depth++) {
        const uint64_t address = steps->items[depth].address;

        put_rule(buckets, rule_key(record->space_key, address, depth), steps->items[depth].rule);
        key = key_mix(key, address);
    }
    return key;
}
