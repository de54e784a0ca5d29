/* Parses the side-band records of a perf event whose sample_id holds only the time. */
#pragma once

#include "process/procfs.h"

enum perf_record_kind {
    RECORD_OTHER,
    RECORD_FORK, /* of a process, not of a thread */
    RECORD_EXEC,
    RECORD_THREAD_NAME,
    RECORD_MAPPING,
};

struct perf_record {
    enum perf_record_kind kind;
    uint32_t pid;
    uint64_t time;
    uint32_t parent;
    uint32_t tid;                  /* that has been named */
    const char *name;              /* its new one, also at an exec; in the record's bytes */
    struct mapping_record mapping; /* its path points into the record's bytes */
};

/* `bytes` is one whole record. A malformed one is RECORD_OTHER. */
struct perf_record perf_record_parse(struct bytes bytes);
