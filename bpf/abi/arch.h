/*
 * Picks the file that holds the facts about this architecture. Shared by BPF and user space.
 * __TARGET_ARCH_* comes first, so that one machine can check the code of another.
 */
#pragma once

#if defined(__TARGET_ARCH_arm64) || (defined(__AARCH64EL__) && !defined(__TARGET_ARCH_x86))
#include "bpf/abi/arch_arm64.h"
#elif defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#include "bpf/abi/arch_x86_64.h"
#else
#error "wholestack supports x86-64 and little-endian arm64 only"
#endif
