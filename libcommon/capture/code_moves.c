#include "capture/code_moves.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"

void code_moves_configure(struct bpf_object *bpf, bool is_wanted)
{
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_vma_store"), is_wanted);
}

struct error *code_moves_init(struct code_moves *moves, const struct bpf_object *bpf)
{
    *moves = (struct code_moves){.queue = bpf_object__find_map_fd_by_name(bpf, "code_moves")};
    moves->link = bpf_program__attach(bpf_object__find_program_by_name(bpf, "on_vma_store"));
    return moves->link || errno == ENOENT ? NULL : error_errno(errno, "cannot attach to raw_tp/ma_write");
}

void code_moves_deinit(struct code_moves *moves)
{
    bpf_link__destroy(moves->link);
    free(moves->waiting.items);
}

struct error *code_moves_read(struct code_moves *moves)
{
    struct code_move move;
    uint64_t latest = 0;
    size_t count = 0;

    VECTOR_REMOVE_FIRST(&moves->waiting, moves->taken);
    moves->taken = 0;
    for (; count < MAX_CODE_MOVES && !bpf_map_lookup_and_delete_elem(moves->queue, NULL, &move); count++) {
        TRY_ALLOC(VECTOR_PUSH(&moves->waiting, move));
        latest = move.time;
    }
    /* The queue may have been full. That is recorded as a move with pid 0, whose `end` is when the loss
     * ended. */
    if (count == MAX_CODE_MOVES)
        TRY_ALLOC(VECTOR_PUSH(&moves->waiting, (struct code_move){.time = latest, .end = clock_now()}));
    return NULL;
}

static struct mapping moved_mapping(const struct code_move *move, const struct process_table *table)
{
    const uint64_t page = (uint64_t)getpagesize();
    struct frame source;

    address_space_locate(process_table_find(table, (uint32_t)move->pid, move->time), move->source, false,
                         move->time, &source);

    struct mapping mapping = {.start = move->start,
                              .end = align_up(move->end, page),
                              .file_offset = source.offset,
                              .module = source.module};
    if (source.module && move->file_page != SAME_PAGE_AS_SOURCE)
        mapping.file_offset = move->file_page * page - source.module->archive_offset;
    return mapping;
}

bool code_moves_next(struct code_moves *moves, const struct process_table *table, uint64_t until,
                     struct process_event *event)
{
    if (moves->taken == moves->waiting.count || moves->waiting.items[moves->taken].time > until)
        return false;

    const struct code_move *move = &moves->waiting.items[moves->taken++];
    *event = (struct process_event){.kind = move->pid ? PROCESS_MAPPED : PROCESS_EVENTS_LOST,
                                    .pid = (uint32_t)move->pid,
                                    .time = move->time};
    if (move->pid)
        event->mapping = moved_mapping(move, table);
    else
        event->lost_until = move->end;
    return true;
}
