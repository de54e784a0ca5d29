/*
 * Asks the kernel's own symbol table (kallsyms) about one address. User space runs this with
 * BPF_PROG_TEST_RUN.
 *
 * Reading all of /proc/kallsyms costs 50 ms and 5 MB, gives no sizes, goes stale when a module or a BPF
 * program is loaded, and shows only zeros under kptr_restrict. This takes a few microseconds and has none of
 * that.
 */
#pragma once

#include "bpf/lib/settings.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, char[KERNEL_NAME_SIZE]);
} kernel_name SEC(".maps");

/* Leaves "name+0xoffset/0xsize", then " [module]" if it is in one; or the bare address. */
SEC("syscall")
int name_kernel_address(const __u64 *argument)
{
    static const char format[] = "%pS";
    char *text = bpf_map_lookup_elem(&kernel_name, &(__u32){0});
    __u64 address = *argument;

    return !text || bpf_snprintf(text, KERNEL_NAME_SIZE, format, &address, sizeof(address)) < 0;
}
