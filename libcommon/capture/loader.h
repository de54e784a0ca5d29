/* Loads and attaches BPF, and turns the kernel's refusals into a cause and a hint. */
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

/* Catches what can be known before loading: missing privilege, missing BTF. */
struct error *loader_check_host(void);

/*
 * Appends a line that names the capabilities we lack for reading any process's mappings and files, if any.
 * Whether they are needed depends on the kernel and the target, so call this after a read has been refused.
 */
void loader_describe_missing_capabilities(struct text *lines);

/* The options to open a skeleton with, so that loader_load() can supply an excerpt of the kernel's BTF. Must
 * not move once initialized. */
struct loading {
    struct bpf_object_open_opts options;
    int types;
    struct descriptor_path path;
};

struct error *loading_init(struct loading *loading);
void loading_deinit(struct loading *loading);

struct error *loader_load(const struct loading *loading, struct bpf_object_skeleton *skeleton);

/* Loads one more program of a skeleton that is loaded already, on the same maps, and puts it in the first
 * slot of the program array "successor". */
struct error *loader_load_successor(const struct loading *loading, const struct bpf_object_skeleton *skeleton,
                                    const struct bpf_program *program);

/* Attaches a program where its section says. One that was not loaded is skipped, and leaves `link` alone. */
struct error *loader_attach(const struct bpf_program *program, struct bpf_link **link);

/* A BPF_F_MMAPABLE array, mapped into our memory. All zeros is one that is not mapped. */
struct shared_array {
    void *memory;
    size_t size;
};

struct error *shared_array_init(struct shared_array *array, const struct bpf_object *bpf, const char *name);
void shared_array_deinit(struct shared_array *array);
