/* Looks things up in CPython's dicts and in the attributes of objects. Any of them may be changing. */
#pragma once

#include "bpf/runtimes/python_thread.h"

enum {
    PYTHON_MAX_SCAN = 1024, /* entries in one search for a string; the next goes on from there */
    PYTHON_MAX_PROBES = 64,

    /* What has not moved from 3.8 to 3.14. */
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_STRING_LENGTH = 16,
    PYTHON_TYPE_SIZE = 32,
    PYTHON_TYPE_DICT_OFFSET = 288,

    /* Flags of a type. */
    PYTHON_INLINE_VALUES = 1 << 2,
    PYTHON_MANAGED_DICT = 1 << 4,
    PYTHON_IS_STRING = 1 << 28,
};

/* Describes a PyDictKeysObject in the scratch. Unless `values` is 0, the dict is split, and they are there.
 */
static __always_inline void open_python_keys(const struct python_walk *walk, __u64 keys, __u64 values)
{
    struct python_dict *dict = &walk->trailer->scratch.python.dict;
    const bool is_old = walk->offsets->minor <= 10;
    /* The number of slots; from 3.11 a byte with its logarithm, another, and whether all keys are strings. */
    const __u64 shape = read_user_word(walk->other, keys + 8);

    dict->slot_count = is_old ? shape : 1ULL << (shape & 31);
    dict->slot_size = dict->slot_count <= 0xff ? 1 : dict->slot_count <= 0xffff ? 2 : 4;
    dict->slots = keys + (is_old ? 40 : 32);
    dict->entry_count = read_user_word(walk->other, dict->slots - 8);
    dict->entry_size = is_old || !(shape & 0xff0000) ? 24 : 16;
    dict->entries = dict->slots + dict->slot_count * dict->slot_size;
    dict->values = values;
}

static __always_inline void open_python_dict(const struct python_walk *walk, __u64 dict)
{
    const struct python_name_offsets *offsets = &walk->offsets->names;
    const __u64 values = read_user_word(walk->other, dict + offsets->dict_values);

    open_python_keys(walk, read_user_word(walk->other, dict + offsets->dict_keys),
                     values + (values && walk->offsets->minor >= 13 ? 8 : 0));
}

static __always_inline __u64 python_type_flags(const struct python_walk *walk, __u64 object)
{
    return read_user_word(walk->other, read_user_word(walk->other, object + PYTHON_OBJECT_TYPE) +
                                           walk->offsets->names.type_flags);
}

/* From 3.11 an object has no dict until one is asked for, but only the values for its class's keys. */
static __always_inline void open_python_attributes(const struct python_walk *walk, __u64 object)
{
    struct task_struct *other = walk->other;
    const __u16 minor = walk->offsets->minor;
    const __u64 type = read_user_word(other, object + PYTHON_OBJECT_TYPE),
                flags = minor >= 11 ? python_type_flags(walk, object) : 0;
    __u64 values = 0;

    if (!(flags & PYTHON_MANAGED_DICT)) {
        object += read_user_word(other, type + PYTHON_TYPE_DICT_OFFSET);
        open_python_dict(walk, read_user_word(other, object));
        return;
    }

    const __u64 dict = read_user_word(other, object - 24);
    if (minor == 11)
        values = read_user_word(other, object - 32);
    else if (minor == 12)
        values = dict & 1 ? dict + 1 : 0;
    else if (!dict && flags & PYTHON_INLINE_VALUES)
        values = object + read_user_word(other, type + PYTHON_TYPE_SIZE) + 8;
    if (values)
        open_python_keys(walk, read_user_word(other, type + walk->offsets->names.type_keys), values);
    else
        open_python_dict(walk, dict);
}

/* An entry is a hash, which may be left out, a key and a value. */
static __always_inline __u64 python_entry_end(const struct python_dict *dict, __u64 index)
{
    return dict->entries + (index + 1) * dict->entry_size;
}

static long try_next_python_entry(__u32 turn, struct python_walk *walk)
{
    struct python_dict *dict = &walk->trailer->scratch.python.dict;
    __u64 length = dict->key_length;

    if (turn >= dict->entry_count)
        return 1;
    if (dict->index >= dict->entry_count)
        dict->index = 0;

    const __u64 end = python_entry_end(dict, dict->index), key = read_user_word(walk->other, end - 16);
    OPAQUE(length);
    dict->text[0] = dict->text[1] = 0;
    if (length <= sizeof(dict->text) && read_user_word(walk->other, key + PYTHON_STRING_LENGTH) == length &&
        read_user(walk->other, dict->text, (__u32)length, key + walk->offsets->ascii_text) &&
        dict->text[0] == dict->key[0] && dict->text[1] == dict->key[1]) {
        dict->found = dict->values ? dict->values + dict->index * sizeof(__u64) : end - 8;
        return 1;
    }
    dict->index++;
    return 0;
}

/* Sets the open dict's `found` to the address of the value for its `key`, or to 0. Each process hashes
 * strings in its own way, so this goes through the entries, from where it ended last time. */
static __always_inline void find_python_string(struct python_walk *walk, __u16 *hint)
{
    struct python_dict *dict = &walk->trailer->scratch.python.dict;

    dict->found = 0;
    dict->index = *hint;
    bpf_loop(PYTHON_MAX_SCAN, try_next_python_entry, walk, 0);
    *hint = (__u16)dict->index;
}

/* Returns the value under a string literal in the open dict, or 0. */
#define PYTHON_LOOK_UP(walk, hint, literal)                                \
    ({                                                                     \
        struct python_dict *dict_ = &(walk)->trailer->scratch.python.dict; \
                                                                           \
        dict_->key[0] = dict_->key[1] = 0;                                 \
        dict_->key_length = sizeof(literal) - 1;                           \
        __builtin_memcpy(dict_->key, literal, sizeof(literal) - 1);        \
        find_python_string(walk, hint);                                    \
        read_user_word((walk)->other, dict_->found);                       \
    })

static long try_next_python_probe(__u32 turn, struct python_walk *walk)
{
    struct python_dict *dict = &walk->trailer->scratch.python.dict;
    const __u64 hash = dict->key[0], mask = (1ULL << 8 * dict->slot_size) - 1;

    dict->index = turn ? 5 * dict->index + 1 + (5 * turn < 64 ? hash >> 5 * turn : 0) : hash;

    /* All ones in a slot that has never been used, and one less in one whose entry was deleted. */
    const __u64 slot = dict->slots + (dict->index & (dict->slot_count - 1)) * dict->slot_size,
                entry = read_user_word(walk->other, slot) & mask, end = python_entry_end(dict, entry);
    if (entry < dict->entry_count && read_user_word(walk->other, end - 24) == hash)
        dict->found = end - 8;
    return dict->found || entry == mask;
}

/* Returns the value under a number in the open dict, or 0. A number that fits an address is its own hash. */
static __always_inline __u64 python_look_up_number(struct python_walk *walk, __u64 number)
{
    struct python_dict *dict = &walk->trailer->scratch.python.dict;

    dict->found = 0;
    dict->key[0] = number;
    bpf_loop(PYTHON_MAX_PROBES, try_next_python_probe, walk, 0);
    return read_user_word(walk->other, dict->found);
}
