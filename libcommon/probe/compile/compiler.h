/* Checks a probe's types at one site, and compiles it to bytecode. */
#pragma once

#include "probe/syntax/probe.h"
#include "probe/types/scope.h"

NAMED_VECTOR(bytecode, struct vm_instruction);

/* All zeros is an empty one. */
struct compiled {
    struct bytecode main;
    bool needs_entry;      /* a return probe that uses $latency or the arguments */
    struct bytecode entry; /* run at the function's entry; may be empty */
    uint32_t string_count;
};

void compiled_deinit(struct compiled *compiled);

/* A mistake is an error with an excerpt. */
struct error *probe_compile(const struct probe *probe, const struct scope *scope, struct compiled *compiled);

/* Appends a listing, one instruction a line. */
void bytecode_describe(const struct bytecode *code, struct text *text);
