/* Picks the file that holds the facts about this architecture. Shared by BPF and user space. */
#pragma once

#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#include "bpf/arch_x86_64.h"
#else
#error "wholestack supports x86-64 only"
#endif
