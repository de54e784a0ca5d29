/*
 * Reads Ruby's objects: strings, symbols, classes and tables of lines.
 *
 * A frame takes some thirty different reads. Written plainly, the verifier would go through them again for
 * each call and each nested loop, at every start of every tool. So the walker is a coroutine, which stops
 * whenever it wants memory and is verified once. Each function here returns true to have a read done and be
 * called again, and false when it has finished. Its variables are in the scratch. `step` is where it goes on.
 */
#pragma once

#include "bpf/runtimes/interpreted.h"

#define SUSPEND()     \
    *step = __LINE__; \
    return true;      \
    case __LINE__:

/* Reads at most 255 into the scratch's `bytes`: zeros, if the memory cannot be read. */
#define FETCH(from, count)    \
    do {                      \
        at->address = (from); \
        at->size = (count);   \
        SUSPEND();            \
    } while (0)

/* Runs another coroutine, which must be given `step + 1`, to its end. */
#define AWAIT(call)                   \
    do {                              \
        step[0] = __LINE__;           \
        step[1] = 0;                  \
        __attribute__((fallthrough)); \
    case __LINE__:                    \
        if (call)                     \
            return true;              \
    } while (0)

#define FETCHED(offset) word_at(at->bytes, offset)

/* An object's first word. */
enum {
    RUBY_TYPE_MASK = 0x1f,
    RUBY_T_CLASS = 0x02,
    RUBY_T_MODULE = 0x03,
    RUBY_T_STRING = 0x05,
    RUBY_T_ARRAY = 0x07,
    RUBY_T_ICLASS = 0x1c, /* stands for a module among a class's ancestors */
    RUBY_IMEMO_MASK = 0xf01f,
    RUBY_IMEMO_SVAR = 0x201a,
    RUBY_IMEMO_METHOD = 0x601a,
    RUBY_IMEMO_ISEQ = 0x701a,
    RUBY_STRING_IS_APART = 1 << 13,
    RUBY_ARRAY_IS_EMBEDDED = 1 << 13,

    RUBY_OBJECT_SIZE = 40, /* the least */
};

/* `object` has the first bytes of the one at `address`. Returns none if that is no string. */
static __always_inline struct user_bytes ruby_string(const __u8 *object, __u64 address, __u8 version)
{
    const __u64 flags = word_at(object, 0), length = word_at(object, RUBY_STRING_LENGTH);

    if ((flags & RUBY_TYPE_MASK) != RUBY_T_STRING)
        return (struct user_bytes){0};
    if (flags & RUBY_STRING_IS_APART)
        return (struct user_bytes){word_at(object, RUBY_STRING_BYTES), length};
    return version == 31 ? (struct user_bytes){address + RUBY_STRING_LENGTH, flags >> 14 & 31}
                         : (struct user_bytes){address + RUBY_STRING_BYTES, length};
}

/* Of the array in `value`, which has just been fetched. */
static __always_inline __u64 ruby_elements(const struct ruby_scratch *at)
{
    return FETCHED(0) & RUBY_ARRAY_IS_EMBEDDED ? at->value + RUBY_ARRAY_EMBEDDED
                                               : FETCHED(RUBY_ARRAY_ELEMENTS);
}

/* Replaces the ID in `value` with its string. Those are in an array of arrays, each beside its symbol. */
static __always_inline bool find_ruby_symbol(struct ruby_scratch *at, __u32 *step)
{
    enum {
        SCOPE_BITS = 4,
        IDS_PER_ARRAY = 512,
    };

    switch (*step) {
    default:
        at->id = at->value > at->ruby.offsets.last_operator ? at->value >> SCOPE_BITS : at->value;
        at->position = at->id / IDS_PER_ARRAY;
        FETCH(at->ruby.symbols + RUBY_SYMBOLS_BY_ID, sizeof(__u64));
        for (at->left = 2; (at->value = FETCHED(0)) && at->left; at->left--) {
            FETCH(at->value, RUBY_OBJECT_SIZE);
            if ((FETCHED(0) & RUBY_TYPE_MASK) != RUBY_T_ARRAY)
                return at->value = 0;
            FETCH(ruby_elements(at) + at->position * sizeof(__u64), sizeof(__u64));
            at->position = at->id % IDS_PER_ARRAY * 2;
        }
    }
    return false;
}

/* Sets `value` to the instance variable `id` of the class that has just been fetched, or to 0. 3.1 has them
 * in a hash table whose entries are in order. In 3.2 the class's shape leads back through their names. */
static __always_inline bool find_ruby_variable(struct ruby_scratch *at, __u32 *step)
{
    enum {
        MOST_SEARCHED = 256,
        ENTRY_SIZE = 24, /* a hash, a key and a value */
    };

    switch (*step) {
    default:
        if (at->ruby.offsets.version == 31) {
            FETCH(FETCHED(RUBY_3_1_CLASS_EXTENSION) + RUBY_3_1_EXTENSION_VARIABLES, sizeof(__u64));
            FETCH(FETCHED(0) + RUBY_3_1_TABLE_END, 2 * sizeof(__u64));
            at->cursor = FETCHED(8);
            for (at->left = FETCHED(0) % MOST_SEARCHED; at->left; at->left--, at->cursor += ENTRY_SIZE) {
                FETCH(at->cursor, ENTRY_SIZE);
                at->value = FETCHED(16);
                if (FETCHED(8) == at->id)
                    return false;
            }
            break;
        }
        at->value = FETCHED(RUBY_3_2_CLASS_VARIABLES);
        at->position = FETCHED(0) >> 32;
        FETCH(at->vm + RUBY_3_2_VM_SHAPES, sizeof(__u64));
        at->cursor = FETCHED(0);
        for (at->left = MOST_SEARCHED; at->left && at->position; at->left--) {
            FETCH(at->cursor + at->position * RUBY_3_2_SHAPE_SIZE, RUBY_3_2_SHAPE_SIZE);
            at->position = FETCHED(RUBY_3_2_SHAPE_PARENT - 4) >> 32;
            if (FETCHED(RUBY_3_2_SHAPE_ID) == at->id) {
                FETCH(at->value + ((__u32)FETCHED(RUBY_3_2_SHAPE_COUNT) - 1) * sizeof(__u64), sizeof(__u64));
                at->value = FETCHED(0);
                return false;
            }
        }
    }
    return at->value = 0;
}

/* Replaces the class in `value` with its name, or with 0. A singleton class has none, but it may be attached
 * to a class that has. */
static __always_inline bool find_ruby_class_name(struct ruby_scratch *at, __u32 *step)
{
    const struct ruby_offsets *offsets = &at->ruby.offsets;

    switch (*step) {
    default:
        while (at->value) {
            FETCH(at->value, RUBY_OBJECT_SIZE);

            const __u64 type = FETCHED(0) & RUBY_TYPE_MASK;
            if (type == RUBY_T_ICLASS) {
                at->value = FETCHED(RUBY_OBJECT_CLASS);
                continue;
            }
            at->rank = type == RUBY_T_CLASS && FETCHED(0) & offsets->singleton_flag;
            if (type - RUBY_T_CLASS > RUBY_T_MODULE - RUBY_T_CLASS ||
                (at->rank && at->chunk_flags & RUBY_IS_SINGLETON))
                return at->value = 0;
            if (offsets->class_name) {
                FETCH(at->value + (at->rank ? offsets->class_attached : offsets->class_name), sizeof(__u64));
                at->value = FETCHED(0);
            } else {
                at->id = at->rank ? offsets->attached_id : at->ruby.class_name_id;
                AWAIT(find_ruby_variable(at, step + 1));
            }
            if (!at->rank)
                break;
            at->chunk_flags |= RUBY_IS_SINGLETON;
        }
    }
    return false;
}

/*
 * Finds the line of `pc`, in the iseq whose body has just been fetched. The lines are listed for some of its
 * positions, and a succinct index gives a position's rank among those: for the first few directly, and then
 * by blocks, each with its own rank, those of its eight words, and a bit for each position.
 */
static __always_inline bool find_ruby_line(struct ruby_scratch *at, __u32 *step)
{
    enum {
        DIRECT = 54,
        DIRECT_SIZE = 48,
        BLOCK = 512,
        BLOCK_SIZE = 80,
        ENTRY_SIZE = 12,
    };
    const __u8 lines = at->ruby.offsets.body_lines;

    switch (*step) {
    default:
        at->position = (at->pc - FETCHED(RUBY_BODY_CODE)) / sizeof(__u64);
        if (at->position > FETCHED(RUBY_BODY_CODE_WORDS - 4) >> 32)
            break;
        at->position -= at->position > 0; /* it is past the instruction in hand */
        at->cursor = FETCHED(lines);
        at->rank = at->left = (__u32)FETCHED(lines + RUBY_LINES_COUNT);
        if (at->left > 1 && at->position < DIRECT) {
            FETCH(FETCHED(lines + RUBY_LINES_INDEX) + at->position / 9 * sizeof(__u64), sizeof(__u64));
            at->rank = FETCHED(0) >> at->position % 9 * 7 & 0x7f;
        } else if (at->left > 1) {
            at->position -= DIRECT;
            FETCH(FETCHED(lines + RUBY_LINES_INDEX) + DIRECT_SIZE + at->position / BLOCK * BLOCK_SIZE,
                  BLOCK_SIZE);

            const __u64 word = at->position % BLOCK / 64;
            at->rank =
                (__u32)FETCHED(0) + (word ? FETCHED(8) >> (word - 1) * 9 & 0x1ff : 0) +
                (__u64)__builtin_popcountll(FETCHED((__u8)(16 + word * 8)) << (63 - at->position % 64));
        }
        if (at->rank - 1 >= at->left)
            break;
        FETCH(at->cursor + (at->rank - 1) * ENTRY_SIZE, sizeof(__u64));
        at->result.line = (__s32)FETCHED(0) > 0 ? (__u32)FETCHED(0) : 0;
    }
    return false;
}
