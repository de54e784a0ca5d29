/* Loads and attaches BPF, and turns the kernel's refusals into a cause and a cure. */
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"

/* Catches what can be known before loading: missing privilege, missing BTF. */
struct error *loader_check_host(void);

struct error *loader_load(struct bpf_object_skeleton *skeleton);

/* Attaches a program where its section says. One that was not loaded is skipped, and leaves `link` alone. */
struct error *loader_attach(const struct bpf_program *program, struct bpf_link **link);
