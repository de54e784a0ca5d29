/*
 * The fuzz targets: each hands any bytes to one parser, and then uses what it made as the tools would.
 *
 * A finding is a report from a sanitizer, a failed REQUIRE(), or a run that outlasts libFuzzer's limits on
 * time and memory. A target returns whether the parser made sense of the input, which shows that seeds get
 * past the first check.
 */
#pragma once

#include "base/text.h"
#include "symbols/symbolizer.h"

struct fuzz_target {
    const char *name;
    bool (*run)(struct bytes input);
};

enum {
    FUZZ_TARGET_COUNT = 20,
};

extern const struct fuzz_target fuzz_targets[FUZZ_TARGET_COUNT];

bool fuzz_dwarf(struct bytes input);
bool fuzz_elf(struct bytes input);
bool fuzz_folded(struct bytes input);
bool fuzz_go(struct bytes input);
bool fuzz_hotspot(struct bytes input);
bool fuzz_json(struct bytes input);
bool fuzz_labels(struct bytes input);
bool fuzz_mappings(struct bytes input);
bool fuzz_metadata(struct bytes input);
bool fuzz_perf_map(struct bytes input);
bool fuzz_perf_record(struct bytes input);
bool fuzz_php(struct bytes input);
bool fuzz_pprof(struct bytes input);
bool fuzz_probe(struct bytes input);
bool fuzz_python(struct bytes input);
bool fuzz_python_name(struct bytes input);
bool fuzz_python_walk(struct bytes input);
bool fuzz_ruby(struct bytes input);
bool fuzz_unwind(struct bytes input);
bool fuzz_v8(struct bytes input);

#define REQUIRE(condition) ((condition) ? (void)0 : fail_because(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void fail_because(const char *what, const char *file, int line);

void require_ok(struct error *error);

/* Consumes `error`. */
bool succeeded(struct error *error);

/* Requires UTF-8 in which nothing but line feeds and tabs can act on a terminal. */
void require_printable(const char *text, size_t size);

/* Reads a string, which may be NULL, to its end under the sanitizer's eyes. */
void touch(const char *string);

/* Returns the input as a string, for the caller to free. */
char *string_from(struct bytes input);

/* An input as the file of a module. */
struct subject {
    struct module module;
    struct locator *locator;
};

/* `path` is where it pretends to lie. False if it is not ELF. Needs subject_deinit() either way. */
bool subject_init(struct subject *subject, struct bytes input, const char *path);
void subject_deinit(struct subject *subject);

NAMED_VECTOR(address_list, uint64_t);

/* Picks a few dozen ELF addresses, in and between the file's functions. */
void pick_addresses(const struct object *object, struct address_list *addresses);
