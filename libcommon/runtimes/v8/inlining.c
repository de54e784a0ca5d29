/*
 * Which functions are inlined at a place in optimized code.
 *
 * TurboFan keeps a table of source positions, which says so for each stretch of instructions. Maglev keeps
 * none. But for each call that may deoptimize, both have a frame translation: the recipe for the
 * interpreter's frames that the one frame stands for.
 */
#include "runtimes/v8/v8.h"

enum {
    EXIT_SIZE = 4, /* of each call of the deoptimizer, in the order of the entries */
    SAFEPOINT_HEADER_SIZE = 16,
    MAX_SAFEPOINTS_SIZE = 1 << 20,
    INLINING_SIZE = 16,
    INTERPRETED_OPCODES = 2, /* come first */
};

struct lookup {
    struct v8_process *process;
    const struct v8_code *code;
    uint64_t data; /* its DeoptimizationData */
    struct arena arena;
    struct v8_place places[V8_MAX_INLINE_DEPTH]; /* the innermost first */
    size_t count;
};

static void lookup_deinit(struct lookup *lookup)
{
    arena_deinit(&lookup->arena);
}

static struct v8_function *literal_function(struct lookup *lookup, int64_t index)
{
    const struct v8_heap *heap = &lookup->process->heap;

    return v8_function_at(lookup->process,
                          v8_element(heap, v8_deopt_field(heap, lookup->data, DEOPT_LITERALS), index));
}

/* Each inlined call has the position of the call, and the number of its function among the literals. */
static struct v8_position inlined_call(struct bytes inlinings, int32_t inlining, int32_t *literal)
{
    struct reader reader = reader_at(inlinings, (uint64_t)inlining * INLINING_SIZE);
    const struct v8_position call = v8_position_unpack(reader_u64(&reader));

    *literal = (int32_t)reader_u32(&reader);
    /* Callers are numbered before their callees, so there is no cycle. */
    return reader.failed || call.inlining >= inlining ? (struct v8_position){.inlining = INT32_MIN} : call;
}

static bool places_from_position(struct lookup *lookup, struct bytes inlinings, struct v8_position at)
{
    for (int32_t literal; at.inlining >= 0 && lookup->count < V8_MAX_INLINE_DEPTH - 1;) {
        struct v8_place *place = &lookup->places[lookup->count++];

        place->position = at.position;
        at = inlined_call(inlinings, at.inlining, &literal);
        if (!(place->function = literal < 0 ? lookup->code->function : literal_function(lookup, literal)))
            return false;
    }
    lookup->places[lookup->count++] = (struct v8_place){lookup->code->function, at.position};
    return at.inlining == V8_NO_INLINING;
}

/* Returns the innermost call that both are in, and a position only if they agree on it. */
static struct v8_position common_position(struct bytes inlinings, struct v8_position a, struct v8_position b)
{
    for (int32_t literal; a.inlining != b.inlining && MIN(a.inlining, b.inlining) >= V8_NO_INLINING;) {
        struct v8_position *deeper = a.inlining > b.inlining ? &a : &b;

        *deeper = inlined_call(inlinings, deeper->inlining, &literal);
    }
    return (struct v8_position){a.position == b.position ? a.position : V8_NO_POSITION,
                                MIN(a.inlining, b.inlining)};
}

struct operation {
    uint32_t opcode;
    uint64_t operands[2]; /* the first two */
};

/* A byte beyond the last opcode is short for that one, which repeats operations, with their number. */
static struct operation next_operation(struct reader *reader, const char *operand_counts)
{
    const uint32_t opcodes = (uint32_t)strlen(operand_counts);
    struct operation operation = {.opcode = reader_u8(reader)};

    if (operation.opcode >= opcodes)
        return (struct operation){opcodes - 1, {operation.opcode - opcodes}};
    for (int i = 0; i < operand_counts[operation.opcode] - '0'; i++) {
        const uint64_t operand = reader_uleb128(reader);

        if (i < (int)ARRAY_SIZE(operation.operands))
            operation.operands[i] = operand;
    }
    return operation;
}

/* The frames come outermost first. A signed operand has its sign in the lowest bit. */
static bool add_frame(struct lookup *lookup, struct operation operation)
{
    struct v8_function *function = literal_function(lookup, (int64_t)(operation.operands[1] >> 1));

    if (!function || lookup->count == V8_MAX_INLINE_DEPTH)
        return false;
    memmove(lookup->places + 1, lookup->places, lookup->count++ * sizeof(*lookup->places));
    lookup->places[0] = (struct v8_place){
        function, operation.operands[0] & 1
                      ? V8_NO_POSITION
                      : v8_bytecode_position(lookup->process, function, operation.operands[0] >> 1)};
    return true;
}

/* A translation may repeat runs of operations from the same places in an earlier one, its basis. */
static bool places_from_translation(struct lookup *lookup, uint64_t start)
{
    const struct v8_heap *heap = &lookup->process->heap;
    const char *counts = heap->build->release->operand_counts;
    const struct bytes bytes =
        v8_elements(heap, v8_deopt_field(heap, lookup->data, DEOPT_TRANSLATIONS), 1, &lookup->arena);
    const uint32_t begin = heap->build->release->begin_opcode, repeat = (uint32_t)strlen(counts) - 1;
    struct reader own = reader_at(bytes, start);
    struct operation operation = next_operation(&own, counts);
    struct reader basis = reader_at(bytes, start - operation.operands[0]);

    if (operation.opcode - begin > 1)
        return false;
    next_operation(&basis, counts);
    for (uint64_t repeats = 0; repeats || reader_left(&own);) {
        if (!repeats && (operation = next_operation(&own, counts)).opcode == repeat)
            repeats = operation.operands[0];

        const struct operation earlier = next_operation(&basis, counts);
        if (repeats) {
            operation = earlier;
            repeats--;
            if (basis.failed)
                return false;
        }
        if (operation.opcode - begin <= 1)
            break;
        if (operation.opcode < INTERPRETED_OPCODES && !add_frame(lookup, operation))
            return false;
    }
    return !own.failed && lookup->count &&
           v8_is_same_function(&lookup->places[lookup->count - 1].function->shared,
                               &lookup->code->function->shared);
}

/* Maglev's entries have the addresses of their exits, and not of their calls. Its table of safepoints, which
 * follows the instructions, leads from one to the other. Returns 0 for a call that cannot deoptimize. */
static uint64_t exit_of_maglev_call(struct lookup *lookup, uint64_t offset)
{
    const struct v8_heap *heap = &lookup->process->heap;
    uint32_t header[2] = {0}; /* a count; and whether there are exits, then the widths of three fields */

    v8_read(heap, lookup->code->end + heap->build->release->safepoint_count, header, sizeof(header));

    const size_t registers_size = header[1] >> 1 & 7, pc_size = header[1] >> 4 & 7,
                 index_size = header[1] >> 7 & 7;
    const size_t size = header[0] * (2 * pc_size + index_size + 1 + registers_size);
    void *table =
        header[1] & 1 && pc_size && size <= MAX_SAFEPOINTS_SIZE ? arena_alloc(&lookup->arena, size) : NULL;
    struct reader reader = reader_at(
        (struct bytes){table,
                       table ? v8_read(heap, lookup->code->end + SAFEPOINT_HEADER_SIZE, table, size) : 0},
        0);

    while (reader_left(&reader)) {
        const uint64_t pc = reader_unsigned(&reader, pc_size);
        reader_take(&reader, index_size);

        const uint64_t exit = reader_unsigned(&reader, pc_size); /* plus one */
        reader_take(&reader, 1 + registers_size);
        if (pc == offset)
            return exit ? exit - 1 : 0;
    }
    return 0;
}

/* Finds the entry of the call that returns to `*offset`. If the code has been deoptimized meanwhile, that is
 * the call's exit, and `*offset` is corrected. Returns where its translation starts, or -1. */
static int64_t find_call(struct lookup *lookup, uint64_t *offset)
{
    const struct v8_heap *heap = &lookup->process->heap;
    struct reader entries = reader_at(v8_elements(heap, lookup->data, V8_WORD, &lookup->arena),
                                      (DEOPT_FIRST_ENTRY + heap->build->release->deopt_shift) * V8_WORD);

    for (uint64_t exit = lookup->code->exits - lookup->code->start; reader_left(&entries);
         exit += EXIT_SIZE) {
        uint64_t entry[DEOPT_ENTRY_SIZE];

        reader_copy(&entries, entry, sizeof(entry));

        const int64_t pc = v8_integer(entry[DEOPT_ENTRY_PC]);
        if (pc > 0 && (*offset == exit || *offset == (uint64_t)pc)) {
            *offset = (uint64_t)pc;
            return v8_integer(entry[DEOPT_ENTRY_TRANSLATION]);
        }
    }
    return -1;
}

static bool find_places(struct lookup *lookup, uint64_t offset, bool after_call)
{
    const struct v8_heap *heap = &lookup->process->heap;
    const struct v8_release *release = heap->build->release;
    const uint64_t object = v8_code_object(heap, lookup->code->start);

    lookup->data = v8_field(heap, object, release->deopt_data);

    const struct bytes table =
        v8_elements(heap, v8_field(heap, object, release->deopt_data + V8_WORD), 1, &lookup->arena);
    const struct bytes inlinings =
        v8_elements(heap, v8_deopt_field(heap, lookup->data, DEOPT_INLININGS), 1, &lookup->arena);

    if (after_call && lookup->code->kind == V8_CODE_MAGLEV && release->operand_counts)
        offset = exit_of_maglev_call(lookup, offset) ?: offset;

    const int64_t translation = after_call ? find_call(lookup, &offset) : -1;
    struct v8_position around[2], at = {V8_NO_POSITION, V8_NO_INLINING};
    const size_t count = v8_positions_around(table, offset - after_call, around);

    if (translation >= 0 && release->operand_counts)
        return places_from_translation(lookup, (uint64_t)translation);
    /* Slow paths, which call the allocator and the write barrier, are put at the end with no entries of their
     * own. */
    if (count == 2)
        at = after_call && translation < 0 ? common_position(inlinings, around[0], around[1]) : around[0];
    else if (count && translation >= 0)
        at = around[0];
    return places_from_position(lookup, inlinings, at);
}

const struct named_frame *v8_name_optimized(struct v8_process *process, const struct v8_code *code,
                                            uint64_t address, bool after_call)
{
    const uint64_t key =
        v8_key(process, hash_word(code->id) ^ (uintptr_t)code->function, address << 1 | after_call);
    const struct named_frame *named = map_get(&process->cache->frames, key);

    if (named)
        return named;

    SCOPED(lookup) struct lookup lookup = {.process = process, .code = code};
    if (!find_places(&lookup, address - code->start, after_call) ||
        v8_deopt_field(&process->heap, lookup.data, DEOPT_OPTIMIZATION_ID) != code->id)
        return NULL;
    named = v8_name_places(process, lookup.places, lookup.count);
    return named && map_put(&process->cache->frames, key, (void *)named) ? named : NULL;
}
