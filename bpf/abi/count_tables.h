/*
 * The two tables by which BPF counts stacks without sending them. Both are mapped into user space, which
 * alone decides what goes in them.
 *
 * BPF walks a stack with cached rules, and hashes the addresses. If a count slot has that key, the event is
 * added there. Otherwise the event is sent whole; user space unwinds it, caches the rules that it used, and
 * gives the hash of the addresses that *it* found a slot. So a rule that is stale, evicted or half written
 * can cause a miss, but never a wrong stack, and full tables only mean that more is sent.
 */
#pragma once

#include "bpf/abi/weight.h"

enum {
    TABLE_WAYS = 4, /* a key may lie in any place of its bucket */
    RULE_BUCKETS = 1 << 14,
};

enum walk_base {
    WALK_IMPOSSIBLE, /* the step needs more than this rule can say */
    WALK_FROM_SP,
    WALK_FROM_FP,
    WALK_ROOT,
    WALK_ROOT_NEAR_TOP, /* the root only if the top of the stack is `cfa_offset` away */
};

/* The part of an unwind rule that is about the stack pointer, the frame pointer and the return address. */
union walk_rule {
    struct {
        __s32 cfa_offset;
        __s16 fp_offset; /* from the CFA; or one of the two below */
        __s8
            return_offset; /* from the CFA; with a link register, in words from the base, or RETURN_IN_LINK */
        __u8 base;         /* an enum walk_base */
    };
    __u64 bits;
};

enum {
    FP_UNCHANGED = 0,
    FP_UNKNOWN = 1,
    RETURN_IN_LINK = -128,
};

struct rule_bucket {
    struct {
        __u64 check; /* the key XOR the rule's bits, so that no lock is needed */
        __u64 bits;
    } ways[TABLE_WAYS];
};

struct count_slot {
    __u64 key;       /* 0 if it takes no new events */
    __u64 last_time; /* of an event whose stack matched */
    __u64 refs;      /* threads and records that will add to it later, without a stack */
    struct weight
        weight; /* its value lacks the queued and throttled parts, so that each can be taken alone */
};

/* A ref says where an event was counted, so that more weight can be added there without its stack. */
enum {
    NO_REF,
    REF_LOST,
    REF_SAVED, /* user space has saved the event */
    REF_SLOT,  /* plus its number */
};

struct count_bucket {
    struct count_slot ways[TABLE_WAYS];
};

static inline __u64 key_mix(__u64 key, __u64 word)
{
    key = (key ^ word) * 0x9e3779b97f4a7c15;
    return key ^ key >> 32;
}

/* The innermost frame is at an instruction, and the others just after one, so their rules may differ. */
static inline __u64 rule_key(__u64 space_key, __u64 address, __u32 depth)
{
    return key_mix(space_key, address << 1 | !depth);
}
