/* Names kernel frames, through bpf/lib/kernel_names.h, and drops those that are there only because we are
 * tracing. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/records.h"
#include "symbols/symbolizer.h"
#include "unwind/stack.h"

struct kernel_name_service {
    int program;
    int map;
    char text[KERNEL_NAME_SIZE];
};

/* `service` and the loaded `bpf` must outlive the result. */
struct kernel_namer kernel_namer_for(const struct bpf_object *bpf, struct kernel_name_service *service);

/* See struct stack_section for `starts_with_probed`. */
struct error *drop_tracer_frames(struct symbolizer *symbolizer, bool starts_with_probed, struct stack *stack);
