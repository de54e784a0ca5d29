/* The accounts of a run: events seen = events reported + events filtered out + losses, each by its cause. */
#pragma once

#include "base/map.h"
#include "runtimes/jit_runtime.h"
#include "runtimes/unread.h"
#include "sample/numbered_stack.h"
#include "sample/sample.h"

enum loss {
    NOT_LOST,
    LOSS_BUFFER_FULL,
    LOSS_NO_WORKSPACE,
    LOSS_TABLE_FULL,
    LOSS_CODE_REPLACED,
    LOSS_NO_MEMORY,
    LOSS_SLOW_READER,
    FIRST_TOOL_LOSS, /* plus the index of a tool counter */
    LOSS_COUNT = FIRST_TOOL_LOSS + MAX_TOOL_COUNTERS,
};

/* A file that is at fault. Has its own copy of the description, since it outlives the symbolizer's. */
struct file_gap {
    enum stack_end end; /* of the stacks that stop in it; STACK_WHOLE if its fault is nameless frames */
    uint64_t stacks;
    uint64_t frames;
    uint64_t last_row; /* so that a stack counts once however many such frames it has */
    bool is_in_file;
    enum nameless_cause cause;
    char description[];
};

/* What the limits that were met would have had to be; 0 where that is not known. */
struct limit_needs {
    uint64_t frames;
    uint64_t stack_bytes;
    uint64_t rows;
    uint64_t memory;
};

/* What the stacks have shown of an interpreter that we do not read. */
struct unread_use {
    uint64_t stacks;
    bool has_perf_map; /* which names its functions after all */
    char file[64];     /* the interpreter's name, as far as it fits */
};

/* Amounts are sums of the samples' values. All zeros but the type is an empty one. */
struct accounts {
    struct sample_type type;
    bool is_raw;        /* user frames are not meant to be named */
    uint64_t events;    /* the number that were reported */
    uint64_t in_kernel; /* was counted there, with nothing sent */
    uint64_t seen;
    uint64_t reported;
    uint64_t filtered;
    uint64_t lost[LOSS_COUNT];
    uint64_t counted[MAX_TOOL_COUNTERS]; /* by the tool counters that are no losses */
    uint64_t label_errors[LABEL_ERROR_COUNT];
    uint64_t mapping_overflows;
    uint64_t ends[STACK_END_COUNT];         /* of the reported stacks */
    uint64_t file_faults[FILE_FAULT_COUNT]; /* of those that end with STACK_FILE_GONE */
    uint64_t frames;                        /* each counted as often as its stack */
    uint64_t named_frames;
    uint64_t unnamed_jit_frames;
    bool ran_out_of_names;                        /* for interpreted or generated code */
    uint64_t without_perf_map[JIT_RUNTIME_COUNT]; /* of those frames */
    uint64_t jit_truncations[JIT_RUNTIME_COUNT];  /* stacks that stop in generated code */
    struct unread_use unread[UNREAD_COUNT];
    struct map nameless;            /* file_gaps, by file */
    struct map truncations_by_file; /* file_gaps, by file and by why stacks end there */
    struct limit_needs needs;
    const char *memory_limit; /* the name of the one that is met first, if it is known */
    bool ran_out_of_memory;
    bool has_largest_copies;  /* --max-stack-size cannot be raised */
    bool may_lack_privileges; /* to read mappings and files, as a warning has said */
    uint64_t rows;
};

void accounts_deinit(struct accounts *accounts);

/* Enters a stack as reported. */
struct error *accounts_add(struct accounts *accounts, struct symbolizer *symbolizer,
                           const struct numbered_stack *stack, const struct weight *weight);

/* Returns what has been added since `earlier`, which is a plain copy. The result blames no file. */
struct accounts accounts_since(const struct accounts *accounts, const struct accounts *earlier);

NAMED_VECTOR(file_gaps, struct map_slot);

/* Lists the slots of one of the accounts' maps, the worst first. False if memory ran out. */
bool file_gaps_rank(const struct map *map, struct file_gaps *file_gaps);

/* Forgets all but a few of the file_gaps, for a long run. */
void accounts_keep_worst_files(struct accounts *accounts);

uint64_t accounts_lost(const struct accounts *accounts);
