/*
 * Whether a function's return can be hooked by fexit.
 *
 * A kretprobe has room for about two pending calls a CPU, which every process on the machine competes for,
 * and drops the rest. A dozen threads asleep in read(2) blind one on vfs_read. fexit has no limit.
 */
#pragma once

#include "probe/types/btf_types.h"

/* Finds out by trying it, with a program that does nothing. */
bool fexit_can_hook(const struct kernel_function *function);
