/*
 * Cuts the kernel's BTF down to the structures that a BPF object reads.
 *
 * libbpf parses all 5 MB of it, and then goes through every type again for each structure that it relocates.
 * That was most of a tool's start-up, and half of its memory. One pass here leaves it some 50 KB to look at.
 */
#pragma once

#include <bpf/btf.h>

#include "base/error.h"

/* Writes the running kernel's excerpt to `fd`; or all of its BTF, if that has a kind or header that we do not
 * know. */
struct error *btf_excerpt_write(const struct btf *own, int fd);
