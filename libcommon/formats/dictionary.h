/*
 * The tables that pprof and OTLP have in common: strings, functions, mappings and locations, each distinct
 * one once. Strings are numbered from 0, which is the empty one. The rest are numbered from 1, and 0 is none.
 *
 * Each file is one mapping that starts at 0, so an address is a file offset. It is then the same in every
 * process and on every host, and profiles merge.
 */
#pragma once

#include "base/interner.h"
#include "elf/identity.h"
#include "sample/numbered_stack.h"

#define MAPPING_SIZE (UINT64_C(1) << 40)

struct dictionary_function {
    uint32_t name;
    uint32_t file;
};

struct dictionary_mapping {
    uint32_t file;
    bool is_program;
    const char *file_key; /* may be NULL */
    struct identity identity;
};

struct dictionary_line {
    uint32_t function;
    uint32_t number;
};

struct dictionary_location {
    const char *frame_type; /* as OpenTelemetry's profile.frame.type has it; or NULL */
    uint64_t address;
    uint32_t mapping;
    uint32_t line_count;
    struct dictionary_line lines[]; /* innermost first */
};

/* All zeros but the symbolizer is an empty one. Running out of memory sticks in `failed`. */
struct dictionary {
    struct symbolizer *symbolizer;
    struct interner strings;
    struct interner functions;
    struct interner locations;
    VECTOR(struct dictionary_mapping) mappings;
    size_t size; /* no less than the bytes that all this takes in either format */
    bool failed;

    struct interner mapping_keys;
    struct map known_frames; /* to their locations */
    struct text scratch;
};

void dictionary_deinit(struct dictionary *dictionary);

/* Escapes it, since both formats demand UTF-8 and their readers print what they are given. NULL is empty. */
uint32_t dictionary_string(struct dictionary *dictionary, const char *string);

/* Appends the stack's locations as a packed list, in the reverse of folded text's order. A part that is not
 * whole ends in a location that says so. */
struct error *dictionary_list_stack(struct dictionary *dictionary, const struct numbered_stack *stack,
                                    struct text *list);

/* These append a field for each string, and for each line of a location. */
void dictionary_put_strings(const struct dictionary *dictionary, uint32_t field, struct text *message);
void dictionary_put_lines(const struct dictionary_location *location, uint32_t field, struct text *message);

/* Appends a ValueType, which is the same in both formats. */
void dictionary_put_type(struct dictionary *dictionary, uint32_t field, const char *name, const char *unit,
                         struct text *message);
