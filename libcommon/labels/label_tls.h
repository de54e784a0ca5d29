/* The thread-local variables through which one ELF file exposes labels: custom-labels, and OpenTelemetry. */
#pragma once

#include "base/text.h"
#include "bpf/abi/process_info.h"
#include "elf/object.h"

struct label_tls {
    struct tls_route custom_labels; /* slots are ELF addresses */
    struct tls_route otel_context;
    bool has_other_abi; /* an unknown custom-labels ABI: the process's are not read at all */
    bool is_musl_program;
};

/* If the file has labels that we cannot read, appends a line that says so to `warnings`. It calls the file
 * `name`. */
struct label_tls label_tls_detect(const struct object *object, const char *name, struct text *warnings);

/* Whether the file brings labels that we can read. */
bool label_tls_has_labels(const struct label_tls *label_tls);

/* Adds the file's variables to the info of a process in which it is loaded with `bias`. */
void label_tls_apply(const struct label_tls *label_tls, uint64_t bias, struct process_info *info);
