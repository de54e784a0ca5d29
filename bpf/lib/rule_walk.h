/* Walks a copy of a stack with the rules that user space has cached, to hash its addresses. */
#pragma once

#include "bpf/abi/count_tables.h"
#include "bpf/lib/stack_copy.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, RULE_BUCKETS);
    __type(key, __u32);
    __type(value, struct rule_bucket);
} rules SEC(".maps");

static __always_inline __u64 find_rule(__u64 key)
{
    const struct rule_bucket *bucket = bpf_map_lookup_elem(&rules, &(__u32){key % RULE_BUCKETS});

    for (int way = 0; bucket && way < TABLE_WAYS; way++) {
        const __u64 bits = *(const volatile __u64 *)&bucket->ways[way].bits;

        if ((bucket->ways[way].check ^ bits) == key)
            return bits;
    }
    return 0;
}

struct walk {
    struct stack_section *stacks;
    __u64 pc;
    __u64 sp;
    __u64 fp;
    __u64 key; /* 0 after a miss */
};

/* Nearly every stack is one span. Returns 0 if the word cannot be read. */
static __always_inline __u64 walk_read(const struct walk *walk, __u64 address)
{
    const struct stack_copy *copy = &walk->stacks->user;
    __u64 position = address - copy->spans[0].address, word = 0;

    OPAQUE(position);
    if (position <= COPY_CAPACITY && position + sizeof(word) <= copy->spans[0].size)
        return *(const __u64 *)(walk->stacks->stack_bytes + position);
    if (copy->is_split)
        read_user(NULL, &word, sizeof(word), address);
    return word;
}

static __always_inline __u64 walk_return_address(const struct walk *walk, union walk_rule rule, __u64 cfa)
{
    if (!ARCH_HAS_LINK_REGISTER)
        return walk_read(walk, cfa + (__u64)rule.return_offset);
    return arch_code_address(
        rule.return_offset == RETURN_IN_LINK
            ? walk->stacks->user.registers.value[REGISTER_RETURN]
            : walk_read(walk, cfa - (__u64)rule.cfa_offset + (__u64)rule.return_offset * sizeof(__u64)));
}

static long walk_one_frame(__u32 depth, struct walk *walk)
{
    const struct stack_section *stacks = walk->stacks;
    const union walk_rule rule = {.bits = find_rule(rule_key(stacks->space_key, walk->pc, depth))};
    const __u64 cfa = (rule.base == WALK_FROM_FP ? walk->fp : walk->sp) + (__u64)rule.cfa_offset;

    walk->key = key_mix(walk->key, walk->pc);
    if (rule.base == WALK_ROOT || (rule.base == WALK_ROOT_NEAR_TOP && cfa == stacks->user.top))
        return 1;
    /* Where SP does not rise, user space tells a cycle from a switch of stacks. A leaf may have no frame. */
    if ((rule.base != WALK_FROM_SP && rule.base != WALK_FROM_FP) || (depth && cfa <= walk->sp)) {
        walk->key = 0;
        return 1;
    }
    if (rule.fp_offset != FP_UNCHANGED)
        walk->fp = rule.fp_offset == FP_UNKNOWN ? 0 : walk_read(walk, cfa + (__u64)rule.fp_offset);
    walk->pc = walk_return_address(walk, rule, cfa);
    walk->sp = cfa;
    return !walk->pc;
}

/* Mixes the user frames of the record in that workspace, which is the current thread's, into its key. Returns
 * 0 if a rule is missing. Global, so that the verifier goes through it once. */
__noinline __u64 walk_user_stack(__u32 number)
{
    void *workspace = bpf_map_lookup_elem(&scratch, &number);

    if (!workspace)
        return 0;

    struct stack_section *stacks = stacks_in(workspace);
    const __u64 *registers = stacks->user.registers.value;
    struct walk walk = {stacks, registers[REGISTER_PC], registers[REGISTER_SP], registers[REGISTER_FP],
                        stacks->key};

    if (!stacks->user.span_count)
        return 0;
    bpf_loop(settings.stack.max_frames, walk_one_frame, &walk, 0);
    return walk.key;
}
