/* What one file says about the labels of a process that has it mapped. */
#pragma once

#include "base/text.h"
#include "bpf/abi/process_info.h"
#include "elf/object.h"

struct label_tls {
    struct tls_route custom_labels; /* slots are ELF addresses */
    struct tls_route otel_context;
    bool has_other_abi; /* so that no other file's way to its custom labels may be taken either */
    bool is_musl_program;
};

/* If the file has labels that we cannot read, appends a line that says so to `warnings`.
 * `name` is for that. */
struct label_tls label_tls_detect(const struct object *object, const char *name, struct text *warnings);

/* Whether the file brings labels that we can read. */
bool label_tls_has_labels(const struct label_tls *label_tls);

/* Adds its part to the info of a process in which it is loaded with `bias`. */
void label_tls_apply(const struct label_tls *label_tls, uint64_t bias, struct process_info *info);
