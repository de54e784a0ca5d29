#include "sample/call_pieces.h"

enum {
    MAX_PIECES = 32768,
};

#define SAMPLE_PERIOD (SECOND / CALL_SAMPLE_RATE)

struct call_piece {
    enum call_record_kind kind;
    uint32_t pid;
    uint32_t tid;
    uint64_t goroutine;
    uint64_t start;
    uint64_t end; /* 0 for a wait that has not been seen to end */
    struct stack stack;
};

void call_pieces_deinit(struct call_pieces *pieces)
{
    for (size_t i = 0; i < MIN(pieces->added, MAX_PIECES); i++)
        stack_deinit(&pieces->ring[i].stack);
    free(pieces->ring);
    map_deinit(&pieces->open_waits);
}

struct error *call_pieces_add(struct call_pieces *pieces, const struct event_header *header,
                              const struct call_section *record, const struct stack *stack)
{
    struct call_piece *piece = map_remove(&pieces->open_waits, header->tid);
    const bool is_wait = record->kind == CALL_BLOCKED || record->kind == CALL_PREEMPTED;

    if (record->kind == CALL_RESUMED) {
        if (piece)
            piece->end = header->time;
        return NULL;
    }
    if (!pieces->ring)
        TRY_ALLOC(pieces->ring = calloc(MAX_PIECES, sizeof(*pieces->ring)));
    piece = &pieces->ring[pieces->added++ % MAX_PIECES];
    if (map_get(&pieces->open_waits, piece->tid) == piece)
        map_remove(&pieces->open_waits, piece->tid);
    stack_deinit(&piece->stack);
    *piece = (struct call_piece){
        .kind = record->kind,
        .pid = header->pid,
        .tid = header->tid,
        .goroutine = record->goroutine,
        .start = record->start ?: header->time,
        .end = is_wait ? 0 : record->end ?: header->time,
    };
    TRY_ALLOC(!stack || stack_assign(&piece->stack, stack));
    TRY_ALLOC(!is_wait || map_put(&pieces->open_waits, header->tid, piece));
    return NULL;
}

/* `left` is what the waits do not account for. */
static struct error *share_among_samples(struct call_parts *parts, uint64_t left, bool may_park)
{
    uint64_t samples = 0;

    VECTOR_FOR_EACH (part, parts)
        samples += part->kind == PART_ON_CPU;

    /* Each stretch on the CPU may end just before a tick. A goroutine's stretches cannot be counted. */
    const uint64_t slack = may_park ? 1 : 2 + parts->count - samples;
    uint64_t running = left <= (samples + slack) * SAMPLE_PERIOD ? left : samples * SAMPLE_PERIOD;

    if (left > running)
        TRY_ALLOC(VECTOR_PUSH(parts, (struct call_part){PART_UNSEEN, NULL, left - running}));
    if (!samples && running)
        TRY_ALLOC(
            VECTOR_PUSH(parts, (struct call_part){may_park ? PART_UNSEEN : PART_ON_CPU, NULL, running}));
    VECTOR_FOR_EACH (part, parts) {
        if (samples && part->kind == PART_ON_CPU) {
            part->time = running / samples--;
            running -= part->time;
        }
    }
    return NULL;
}

struct error *call_pieces_split(const struct call_pieces *pieces, const struct event_header *header,
                                const struct call_section *call, bool has_inner_calls,
                                struct call_parts *parts)
{
    static const enum call_part_kind kinds[] = {[CALL_ENDED] = PART_INNER_CALL,
                                                [CALL_SAMPLED] = PART_ON_CPU,
                                                [CALL_BLOCKED] = PART_BLOCKED,
                                                [CALL_PREEMPTED] = PART_PREEMPTED};
    uint64_t until = call->end, left = call->end - call->start;

    for (uint64_t age = 1; age <= MIN(pieces->added, MAX_PIECES); age++) {
        const struct call_piece *piece = &pieces->ring[(pieces->added - age) % MAX_PIECES];

        if (call->goroutine ? piece->pid != header->pid || piece->goroutine != call->goroutine
                            : piece->tid != header->tid)
            continue;
        if (piece->end && piece->end < call->start)
            break;
        if (!piece->end || piece->start < call->start || piece->end > until ||
            (piece->kind == CALL_ENDED && !has_inner_calls))
            continue;
        TRY_ALLOC(VECTOR_PUSH(
            parts, (struct call_part){kinds[piece->kind], &piece->stack, piece->end - piece->start}));
        left -= piece->end - piece->start;
        until = piece->start;
    }
    return share_among_samples(parts, left, call->goroutine);
}
