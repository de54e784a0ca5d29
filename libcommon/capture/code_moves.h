/* The user-space half of bpf/lib/mapping_hook.h: makes up the mapping records that the kernel omits for
 * mremap().
 */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/code_move.h"
#include "process/process_table.h"

struct code_moves {
    struct bpf_link *link; /* NULL if the kernel lacks the tracepoint */
    int queue;
    VECTOR(struct code_move) waiting;
    size_t taken; /* how many of `waiting` have been returned */
};

/* Before `bpf` is loaded. */
void code_moves_configure(struct bpf_object *bpf, bool is_wanted);

struct error *code_moves_init(struct code_moves *moves, const struct bpf_object *bpf);
void code_moves_deinit(struct code_moves *moves);

/* Fetches the moves up to the present. */
struct error *code_moves_read(struct code_moves *moves);

/* Takes the next fetched move, unless it came after `until`. `table` must have all earlier events. */
bool code_moves_next(struct code_moves *moves, const struct process_table *table, uint64_t until,
                     struct process_event *event);
