/*
 * Finds the compiled code that holds an address.
 *
 * Nothing that we can reach lists it, but its header lies just before its instructions. The collector frees
 * code and reuses its place, so what is known is compared with the process again after each event.
 */
#include "runtimes/v8/v8.h"

#define MISS_LIFE (100 * MILLISECOND)

enum {
    CODE_ALIGNMENT = 64,
    HEAP_PAGE_SIZE = 256 * 1024, /* code does not straddle two, unless it is larger than one */
    DIGESTED_SIZE = 256,
    STREAM_CODE = 8,
    KIND_MASK = 15,
    REGEXP_KIND = 3,
};

uint64_t v8_code_object(const struct v8_heap *heap, uint64_t start)
{
    const uint64_t header = start - heap->build->release->header_size + 1;
    const uint64_t code = v8_constant(heap, V8_STREAM_TYPE) ? v8_field(heap, header, STREAM_CODE) : header;

    return v8_is(heap, code, V8_CODE_TYPE) ? code : 0;
}

/* Returns 0 if it cannot be read. */
static uint64_t digest_of(const struct v8_heap *heap, const struct v8_code *code)
{
    const uint64_t from = code->start - heap->build->release->header_size;
    uint8_t bytes[DIGESTED_SIZE];
    const size_t size = v8_read(heap, from, bytes, MIN(sizeof(bytes), code->end - from));

    return size ? hash_bytes(bytes, size) : 0;
}

static bool read_code(struct v8_process *process, uint64_t start, struct v8_code *code)
{
    const struct v8_heap *heap = &process->heap;
    const struct v8_release *release = heap->build->release;
    const uint64_t now = clock_now(), object = v8_code_object(heap, start);
    const uint32_t kind = v8_field(heap, object, release->code_flags) & KIND_MASK,
                   baseline = v8_constant(heap, V8_BASELINE_KIND);

    *code = (struct v8_code){.kind = kind > baseline + 1    ? V8_CODE_TURBOFAN
                                     : kind == baseline + 1 ? V8_CODE_MAGLEV
                                     : kind == baseline     ? V8_CODE_BASELINE
                                     : kind == REGEXP_KIND  ? V8_CODE_REGEXP
                                                            : V8_CODE_STUB,
                             .start = start,
                             .end = start + (uint32_t)v8_field(heap, object, release->code_size),
                             .checked_at = now};
    code->digest = digest_of(heap, code);
    code->exits = code->end;
    if (code->kind < V8_CODE_MAGLEV)
        return object;

    const uint64_t data = v8_field(heap, object, release->deopt_data);
    const uint64_t shared = v8_deopt_field(heap, data, DEOPT_SHARED);

    code->id = v8_deopt_field(heap, data, DEOPT_OPTIMIZATION_ID);
    code->exits = MIN(code->end, start + (uint32_t)v8_integer(v8_deopt_field(heap, data, DEOPT_EXITS)));
    code->function = v8_function_at(
        process, v8_is(heap, shared, V8_SHARED_WRAPPER_TYPE) ? v8_field(heap, shared, V8_WORD) : shared);
    return true;
}

/* Returns the start of the nearest instructions at or before `address`, or 0. */
static uint64_t find_start(const struct v8_heap *heap, uint64_t address)
{
    const uint64_t header_size = heap->build->release->header_size;
    const uint32_t type = v8_constant(heap, V8_STREAM_TYPE) ?: v8_constant(heap, V8_CODE_TYPE);
    uint64_t words[4096 / V8_WORD], page = 0;

    for (uint64_t start = address / CODE_ALIGNMENT * CODE_ALIGNMENT; start % HEAP_PAGE_SIZE > header_size;
         start -= CODE_ALIGNMENT) {
        const uint64_t header = start - header_size;

        if (header - page >= sizeof(words) &&
            v8_read(heap, page = header - header % sizeof(words), words, sizeof(words)) != sizeof(words))
            break;

        const uint64_t map = words[(header - page) / V8_WORD];
        if (map % V8_WORD == 1 && map >> 48 == 0 && v8_type_in_map(heap, map) == type)
            return start;
    }
    return 0;
}

static bool is_unchanged(const struct v8_process *process, struct v8_code *code)
{
    if (process->time <= code->checked_at + (code->start ? 0 : MISS_LIFE))
        return true;

    const uint64_t now = clock_now(), digest = code->start ? digest_of(&process->heap, code) : 1;
    if (digest == code->digest)
        code->checked_at = now;
    /* If the process has gone, its frame's function is the only check that is left. */
    return digest == code->digest || !digest;
}

/* The digest also changes when the collector moves an object that the code points to. */
static void succeed(struct v8_code *code, const struct v8_code *old)
{
    const bool is_same = old->start == code->start && old->kind == code->kind && old->id == code->id;

    code->valid_from = is_same ? old->valid_from : code->checked_at;
    code->replaces_own = is_same ? old->replaces_own
                                 : !old->function || !code->function ||
                                       v8_is_same_function(&old->function->shared, &code->function->shared);
}

/* Where there is no header, as in WebAssembly, the result has no start. `old` may be NULL. */
static struct v8_code *look_up(struct v8_process *process, uint64_t address, const struct v8_code *old)
{
    struct v8_cache *cache = process->cache;
    const uint64_t start = find_start(&process->heap, address),
                   key = v8_key(process, (start ?: address) / CODE_ALIGNMENT, 0);
    struct v8_code *known = map_get(&cache->code, key), code = {.checked_at = clock_now()};

    if (start && known && known->start == start && is_unchanged(process, known))
        return known;
    if (start && (!read_code(process, start, &code) || (code.kind >= V8_CODE_MAGLEV && !code.function)))
        return NULL;
    if (start && (old = old ?: known) && old->start)
        succeed(&code, old);
    return v8_cache_put(cache, &cache->code, key, &code, sizeof(code));
}

const struct v8_code *v8_find_code(struct v8_process *process, uint64_t address)
{
    struct map *table = &process->cache->code;
    const uint64_t key = v8_key(process, address / CODE_ALIGNMENT, 0);
    struct v8_code *code = map_get(table, key);

    /* Past the end of some code, more may have been put since. */
    if (!code || !is_unchanged(process, code) || (code->start && address >= code->end)) {
        code = look_up(process, address, code);
        if (!code || !map_put(table, key, code))
            return NULL;
    }
    return address < code->end ? code : NULL;
}
