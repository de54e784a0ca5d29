/* The kernel's allocators. */
#pragma once

#include "vmlinux/core.h"

/* Flags of an allocation. */
#define GFP_MOVABLE 0x8
#define GFP_ZERO 0x100
#define GFP_NOWARN 0x2000
#define GFP_NOMEMALLOC 0x80000

struct page {
    unsigned long flags;
} KERNEL_TYPE;

struct kmem_cache {
    unsigned int size;
} KERNEL_TYPE;
