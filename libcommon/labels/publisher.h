/* What one file says about the labels of a process that has it mapped. */
#pragma once

#include "base/text.h"
#include "bpf/abi/process_info.h"
#include "elf/object.h"

struct publisher {
    struct tls_route custom_labels; /* slots are ELF addresses */
    struct tls_route otel_context;
    bool has_other_abi; /* so that no other file's way to its custom labels may be taken either */
    bool is_musl_program;
};

/* If the file has labels that we cannot read, appends a line that says so to `warnings`.
 * `name` is for that. */
struct publisher publisher_detect(const struct object *object, const char *name, struct text *warnings);

/* Whether the file brings labels that we can read. */
bool publisher_has_labels(const struct publisher *publisher);

/* Adds its part to the info of a process in which it is loaded with `bias`. */
void publisher_apply(const struct publisher *publisher, uint64_t bias, struct process_info *info);
