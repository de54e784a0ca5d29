/* A run's probes, taken from their text to what is to be attached: parsed, found, checked and compiled. */
#pragma once

#include "bpf/abi/probe_records.h"
#include "probe/compile/compiler.h"
#include "probe/compile/site_scopes.h"
#include "probe/sites/exits.h"
#include "probe/sites/kernel_sites.h"

enum {
    PLAN_MAX_PROBES = 64,
    PLAN_MAX_SITES = 1000, /* unless BCC_PROBE_LIMIT says otherwise */
};

struct plan {
    /* The result. A site's number is its index in both vectors. */
    struct attachments attachments;
    VECTOR(struct probe_site) sites;
    struct bytecode code;
    uint32_t string_count; /* the most that one probe has */
    bool has_entries;
    VECTOR(const char *) timed; /* the name of each function that is timed, by its sites' `pair` */
    struct text warnings;       /* one a line */

    VECTOR(struct probe *) probes;
    struct type_source *kernel_types;
    struct kernel_finder kernel;
    struct user_finder user;
    struct user_types user_types;
    struct exit_finder exits;
    struct arena names;
};

/* `context` and `locator` must outlive the plan. Call plan_deinit() whether this succeeds or not. */
struct error *plan_init(struct plan *plan, const struct user_context *context, struct locator *locator);
void plan_deinit(struct plan *plan);

/* Adds probes of the whole language. All are parsed before any is looked for. */
struct error *plan_add_probes(struct plan *plan, const char *const *texts, size_t count, bool byte_lists);

/* Adds a site, with no program, wherever `pattern` matches: by wildcards, or as a regular expression. */
struct error *plan_add_pattern(struct plan *plan, const char *pattern, bool is_regex);

/* The same, at the entry and the end of each function that matches. */
struct error *plan_add_timed(struct plan *plan, const char *pattern, bool is_regex);

/* The same for two probes, the time between which is taken for a call. */
struct error *plan_add_between(struct plan *plan, const char *start, const char *end, bool is_regex);

/* Appends a line for each site that `pattern` matches: a probe that can be typed, and what it can print. */
struct error *plan_list(struct plan *plan, const char *pattern, struct text *lines);

/* Appends each site of the plan, with its bytecode. */
void plan_describe(const struct plan *plan, struct text *lines);
