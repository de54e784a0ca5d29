/* Makes samples of BPF's records, and of what it has counted itself, and hands them to the pipeline. */
#pragma once

#include "capture/count_slots.h"
#include "capture/label_reader.h"
#include "capture/wakers.h"

/* Fills in more of a sample, which has its labels, from the tool's own section. */
struct tool_decoder {
    struct error *(*decode)(void *context, const struct stack_decoder *stacks, struct bytes section,
                            struct sample *sample);
    void *context;
    bool adds_labels; /* so it is called also for a sample that has yet to pass the filter */
};

/* All zeros may be deinitialized. */
struct sample_decoder {
    struct pipeline *pipeline;
    struct tool_decoder tool;
    struct label_reader *labels;
    struct stack_decoder stacks;
    struct count_slots *slots; /* NULL if BPF counts nothing itself */
    struct saved_events saved;
    struct wakers wakers;
    struct walk_rules steps;
    bool discards; /* all records from now on */
};

void sample_decoder_deinit(struct sample_decoder *decoder);

/* A record_handler. */
struct error *sample_decoder_decode(void *context, struct bytes bytes);
