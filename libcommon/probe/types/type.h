/*
 * C types, whether they come from BTF, from DWARF or from a probe's own text.
 * Typedefs and qualifiers are already resolved. A type lives as long as its source.
 */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "probe/types/suggest.h"

enum type_kind {
    TYPE_VOID,
    TYPE_BOOL,
    TYPE_INTEGER, /* enums too */
    TYPE_POINTER,
    TYPE_ARRAY,
    TYPE_RECORD, /* a struct or a union */
    TYPE_OTHER,  /* floating point, a function: nothing can be computed with it */
};

struct type_source;

struct type {
    enum type_kind kind;
    const char *name; /* as C spells it: "unsigned long", "struct file"; NULL for a pointer or an array */
    uint64_t size;    /* 0 if the type is incomplete */
    bool is_signed;
    const struct type *target; /* of a pointer or an array */

    /* A record's members are looked up only when they are asked for. */
    struct type_source *source;
    uint64_t source_id;
};

struct member {
    const struct type *type;
    uint64_t bit_offset;
    uint32_t bit_size; /* 0 unless it is a bit-field */
};

enum type_tag {
    TAG_TYPEDEF,
    TAG_STRUCT,
    TAG_UNION,
    TAG_ENUM,
};

/* A source embeds this. When a name is not found, those that exist are offered to `near`, if any. */
struct type_source {
    const struct type *(*find_type)(struct type_source *source, enum type_tag tag, const char *name,
                                    struct suggestion *near);
    bool (*find_constant)(struct type_source *source, const char *name, int64_t *value,
                          struct suggestion *near);
    /* Looks into anonymous members and base classes too. */
    bool (*find_member)(struct type_source *source, const struct type *record, const char *name,
                        struct member *member, struct suggestion *near);
    void (*free)(struct type_source *source); /* NULL in a source that is part of something else */
};

extern const struct type void_type;

static inline bool is_integer_size(uint64_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

const struct type *type_integer(uint64_t size, bool is_signed);

/* Returns one of C's own types or a well-known typedef, such as "size_t" or "u32"; or NULL. */
const struct type *type_builtin(const char *name);

/* These return NULL if `target` is, or if memory ran out. */
const struct type *type_pointer_to(const struct type *target, struct arena *arena);
const struct type *type_array_of(const struct type *target, uint64_t count, struct arena *arena);

/* Returns a copy of `type` that is called "struct NAME" and so on. `name` is "" for an anonymous one. */
const struct type *type_named(struct type type, enum type_tag tag, const char *name, struct arena *arena);

/* Stands for several types of one name that differ. It can only be pointed at. NULL if memory ran out. */
const struct type *type_ambiguous(enum type_tag tag, const char *name, const char *owner,
                                  struct arena *arena);

/* Appends a declaration, as in "struct file *file". `name` may be "". */
void type_describe(const struct type *type, const char *name, struct text *text);
