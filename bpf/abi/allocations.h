/* The tables of outstanding allocations, which BPF keeps and user space reads for each report. */
#pragma once

#include "bpf/abi/count_tables.h"
#include "bpf/abi/records.h"

/* What the function at a probe does; a site has it as its `pair`. With each, its arguments. */
enum allocator_call {
    CALL_MALLOC,         /* size, ... */
    CALL_CALLOC,         /* count, size */
    CALL_MEMALIGN,       /* alignment, size */
    CALL_POSIX_MEMALIGN, /* where the result goes, alignment, size */
    CALL_REALLOC,        /* address, size, ... */
    CALL_NEW,            /* size, ...; it may throw, so its end is seen at its return instructions */
    CALL_MMAP,           /* hint, size, protection, ... */
    CALL_MREMAP,         /* address, old size, size, ... */
    CALL_FREE,           /* address, ...; these last two are probed only at their entries */
    CALL_MUNMAP,         /* address, size */
};

struct allocation_key {
    __u64 space; /* stands for an address space; or one of the next two */
    __u64 address;
};

enum {
    SPACE_KERNEL,
    SPACE_PAGES, /* the address is that of a `struct page` */
};

/* An allocation's `stack` is a ref (count_tables.h): that of a slot, REF_LOST, or this or more. Then it is
 * the owner under which user space has saved the event. */
#define FIRST_SAVED_STACK (1ULL << 32)

struct allocation {
    __u64 stack;
    __u64 time;
    __u64 size;     /* with --sample-bytes, that of all the allocations that it stands for, ... */
    __u32 count;    /* ... and their number */
    bool is_shared; /* others may have the same ref, so it is never released */
};

struct allocation_settings {
    __u64 min_size;
    __u64 max_size;
    __u32 sample_bytes; /* 0 for all */
    __u32 sample_rate;  /* the same */
    bool prints_calls;
    bool user_pages; /* and not the kernel's */
};

enum allocation_counter {
    ALLOCATIONS_HITS_SKIPPED, /* as in every tool with probes */
    ALLOCATIONS_TABLE_FULL,
};

/* The tool section, for a run that `prints_calls`. */
struct allocation_section {
    struct section_header section;
    __u64 address;
    __u64 size;
    __u64 is_free;
};
