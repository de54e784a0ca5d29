/* From an offset in code or bytecode to a character of the script, and from there to a line. */
#include "runtimes/v8/v8.h"

enum {
    SHARED_DATA = 8, /* in a SharedFunctionInfo: its bytecode, or its baseline code */
    MAX_SOURCE_LENGTH = 64 << 20,
    MAX_LINES = 2 << 20,
    LINE_SEPARATOR = 0x2028, /* and the next is the paragraph separator */
};

struct script {
    int32_t first_line;
    uint32_t count;
    uint32_t line_starts[]; /* but for the first line's */
};

/* Above a flag come 30 bits of position and 16 of inlining, each plus one. */
struct v8_position v8_position_unpack(uint64_t bits)
{
    return (struct v8_position){(int32_t)(bits >> 1 & 0x3fffffff) - 1, (int32_t)(bits >> 31 & 0xffff) - 1};
}

static int64_t read_zigzag(struct reader *reader)
{
    const uint64_t bits = reader_uleb128(reader);

    return (int64_t)(bits >> 1 ^ -(bits & 1));
}

/* An entry is a change of offset, complemented unless it starts a statement, and a change of position. */
size_t v8_positions_around(struct bytes table, uint64_t offset, struct v8_position around[2])
{
    uint64_t bits = 0;
    int64_t at = -1; /* which stands for the entry to a function */
    size_t count = 0;

    for (struct reader reader = reader_at(table, 0); reader_left(&reader);) {
        const int64_t change = read_zigzag(&reader);

        at += (uint32_t)(change < 0 ? ~change : change);
        bits += (uint64_t)read_zigzag(&reader);
        if (reader.failed)
            return 0;
        around[at > (int64_t)offset] = v8_position_unpack(bits);
        if (at > (int64_t)offset)
            return 2 * count;
        count = 1;
    }
    return count;
}

int32_t v8_bytecode_position(struct v8_process *process, const struct v8_function *function, uint64_t offset)
{
    const struct v8_heap *heap = &process->heap;
    const struct v8_release *release = heap->build->release;
    SCOPED(arena) struct arena arena = {0};
    struct v8_position around[2];

    if (!process->context->wants_lines)
        return V8_NO_POSITION;

    uint64_t bytecode = v8_field(heap, function->shared.pointer, SHARED_DATA);
    if (v8_is(heap, bytecode, V8_CODE_TYPE))
        bytecode = v8_field(heap, bytecode, release->deopt_data);

    const struct bytes table =
        v8_elements(heap, v8_field(heap, bytecode, release->bytecode_positions), 1, &arena);
    return v8_is(heap, bytecode, V8_BYTECODE_TYPE) && v8_script_of(heap, &function->shared) &&
                   v8_positions_around(table, offset, around)
               ? around[0].position
               : V8_NO_POSITION;
}

/* V8 finds a script's lines only when something asks for one, so we count them in its source. */
static const struct script *read_script(struct v8_process *process, const struct v8_shared *shared,
                                        uint64_t key)
{
    const struct v8_heap *heap = &process->heap;
    const uint64_t script = v8_script_of(heap, shared),
                   source = v8_field(heap, script, v8_constant(heap, V8_SCRIPT_SOURCE));
    const int64_t length = v8_string_length(heap, source);
    AUTO_VECTOR VECTOR(uint32_t) words = { 0 }; /* that make up a struct script */
    uint16_t characters[16 * 1024], last = 0;

    if (length < 0 || !VECTOR_RESERVE(&words, 2))
        return NULL;
    words.count = 2;
    for (uint32_t done = 0, count; done < MIN(length, MAX_SOURCE_LENGTH) && words.count < MAX_LINES;
         done += count) {
        count = (uint32_t)MIN((uint64_t)length - done, ARRAY_SIZE(characters));
        if (!v8_string_read(heap, source, done, count, characters))
            return NULL;
        for (uint32_t i = 0; i < count; last = characters[i++]) {
            words.count -= last == '\r' && characters[i] == '\n';
            if ((characters[i] == '\n' || characters[i] == '\r' || (characters[i] & ~1U) == LINE_SEPARATOR) &&
                !VECTOR_PUSH(&words, done + i + 1))
                return NULL;
        }
        if (done + count == length && !VECTOR_PUSH(&words, (uint32_t)length + 1))
            return NULL;
    }
    if (v8_field(heap, v8_script_of(heap, shared), v8_constant(heap, V8_SCRIPT_SOURCE)) != source)
        return NULL;
    words.items[0] =
        1 + (uint32_t)v8_integer(v8_field(heap, script, v8_constant(heap, V8_SCRIPT_NAME) + V8_WORD));
    words.items[1] = (uint32_t)words.count - 2;
    return v8_cache_put(process->cache, &process->cache->scripts, key, words.items,
                        words.count * sizeof(uint32_t));
}

uint32_t v8_line(struct v8_process *process, struct v8_place place)
{
    const struct v8_shared *shared = &place.function->shared;
    const uint64_t key = v8_key(process, shared->script, (uint32_t)shared->script_id);
    const struct script *script =
        place.position < 0 ? NULL : map_get(&process->cache->scripts, key) ?: read_script(process, shared, key);
    uint32_t low = 0, high = script ? script->count : 0;

    while (low < high) {
        const uint32_t middle = (low + high) / 2;

        if (script->line_starts[middle] <= (uint32_t)place.position)
            low = middle + 1;
        else
            high = middle;
    }
    return script && low < script->count ? (uint32_t)MAX((int64_t)script->first_line + low, 0) : 0;
}

/* The frame counts from the tagged pointer to the array. */
const struct named_frame *v8_name_interpreted(struct v8_process *process, struct v8_function *function,
                                              uint64_t saved_offset)
{
    const int64_t offset =
        (int64_t)v8_integer(saved_offset) + 1 - v8_constant(&process->heap, V8_BYTECODE_DATA);

    if (!process->context->wants_lines || offset < 0 || (uint32_t)saved_offset)
        return v8_name_function(process, function);

    const uint64_t key = v8_key(process, (uintptr_t)function, (uint64_t)offset);
    const struct named_frame *named = map_get(&process->cache->frames, key);
    if (named)
        return named;

    const struct v8_place place = {function, v8_bytecode_position(process, function, (uint64_t)offset)};
    named = v8_name_places(process, &place, 1);
    return named && map_put(&process->cache->frames, key, (void *)named) ? named : NULL;
}
