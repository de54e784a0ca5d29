/*
 * What a BPF program needs before anything else.
 *
 * This folder declares by hand the few kernel types that we read, with only the members that we read.
 * Their order and offsets here mean nothing: libbpf looks each one up in the running kernel's BTF (CO-RE).
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define KERNEL_TYPE __attribute__((preserve_access_index))

/* Returns the structure of that type whose `member` is at `pointer`. */
#define KERNEL_CONTAINER(pointer, type, member) \
    ((const type *)((const char *)(pointer) - bpf_core_field_offset(type, member)))
