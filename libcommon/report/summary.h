/* The accounts of a run: events seen = events reported + events filtered out + losses, each by its cause. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "bpf/weight.h"
#include "report/numbered_stack.h"

enum loss {
    LOSS_BUFFER_FULL,
    LOSS_NO_SLOT,
    LOSS_TABLE_FULL,
    LOSS_CODE_REPLACED,
    LOSS_RESUME_MISSED,
    LOSS_COUNT,
};

/* All zeros but `unit` is an empty one. */
struct summary {
    const char *unit;   /* what is counted, in the plural */
    bool counts_time;   /* all amounts are nanoseconds, but for `events` and `untimed` */
    uint64_t events;    /* reported */
    uint64_t untimed;   /* waits that could not be kept track of */
    uint64_t sampled;   /* went to a sample of its stacks */
    uint64_t in_kernel; /* was counted there, with nothing sent */
    uint64_t seen;
    uint64_t reported;
    uint64_t filtered;
    uint64_t lost[LOSS_COUNT];
    uint64_t faults; /* reported events whose expressions met a null pointer or the like */
    uint64_t mapping_overflows;
    uint64_t ends[STACK_END_COUNT]; /* of the reported stacks */
    uint64_t frames;                /* each counted as often as its stack */
    uint64_t named_frames;
    struct map nameless; /* by file: how many stacks have a nameless frame in it */
    uint64_t rows;
};

void summary_deinit(struct summary *summary);

/* Enters a stack as reported. */
struct error *summary_add(struct summary *summary, struct symbolizer *symbolizer,
                          const struct numbered_stack *stack, const struct weight *weight);

/* Appends the closing line: the totals, and what would mend the largest gap. */
void summary_describe(const struct summary *summary, struct text *line);

/* Appends a line for each total and each cause, each starting with `prefix`. */
void summary_itemize(const struct summary *summary, const char *prefix, struct text *lines);
