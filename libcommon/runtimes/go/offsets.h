/* Where things are in the structures that Go's linker writes for its runtime, in 64-bit programs. */
#pragma once

#include "base/reader.h"

/* Offsets that have not changed since Go 1.16. */
enum {
    GO_WORD = 8,

    /* runtime.pcHeader, which starts the table */
    GO_HEADER_QUANTUM = 6,
    GO_HEADER_FUNCTION_COUNT = 8,
    GO_HEADER_SIZE = 72, /* at most */

    /* runtime.moduledata, which points to the table */
    GO_MODULE_HEADER = 0,
    GO_MODULE_NAMES = 8,
    GO_MODULE_FUNCTIONS = 104,
    GO_MODULE_FUNCTIONS_SIZE = 112,
    GO_MODULE_TEXT = 176,
    GO_MODULE_SIZE = 416, /* as far as we read */

    /* runtime._func, counted from the end of its first field, the entry point */
    GO_FUNCTION_NAME = 0,
    GO_FUNCTION_PCSP = 12,
    GO_FUNCTION_PCFILE = 16,
    GO_FUNCTION_PCLN = 20,
    GO_FUNCTION_NPCDATA = 24,
    GO_FUNCTION_UNIT = 28,
    /* runtime._func, counted back from its end; the pcdata and funcdata arrays follow it */
    GO_FUNCTION_FLAGS_FROM_END = 3,
    GO_FUNCTION_DATA_COUNT_FROM_END = 1,
    GO_FLAG_WRITES_SP = 2, /* from Go 1.17 */
    GO_PCDATA_INLINE_INDEX = 2,
    GO_FUNCDATA_INLINE_TREE = 3,

    GO_INLINED_CALL_MAX_SIZE = 20,
};

/* The parts of the table, in the order of their offsets in the header and of their bytes. */
enum go_part {
    GO_NAMES,
    GO_UNITS, /* for each compilation unit, offsets into GO_FILES */
    GO_FILES,
    GO_PCTAB,
    GO_FUNCTIONS, /* a sorted index of (entry point, offset of the record), then the records */
    GO_PART_COUNT,
};

/* Offsets that differ between releases. */
struct go_offsets {
    uint32_t magic;
    uint8_t header_text; /* 0 if there is no such field */
    uint8_t header_parts;
    uint8_t entry_size; /* GO_WORD if code and data are given by address, and not by offset */
    uint8_t function_size;
    uint16_t module_data; /* the base of the functions' data, at the earliest */
    uint8_t call_size;    /* runtime.inlinedCall */
    uint8_t call_name;
    uint8_t call_site;
};

/* Returns the offsets for the table that starts with `header`, or NULL if none does. */
const struct go_offsets *go_offsets_of(struct bytes header);

/* Returns the number at `position`, or 0 if it lies outside. */
static inline uint64_t go_field(struct bytes bytes, uint64_t position, size_t size)
{
    struct reader reader = reader_at(bytes, position);

    return reader_unsigned(&reader, size);
}

/* Returns where a part starts, counted from the header. */
static inline uint64_t go_part_offset(const struct go_offsets *offsets, struct bytes header, size_t part)
{
    return go_field(header, offsets->header_parts + part * GO_WORD, GO_WORD);
}
