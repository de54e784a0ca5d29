#include "cli/abbreviations.h"

#include "base/vector.h"

/* The long options by age, the oldest first. One that is in no list is newer than all that are. */
static const char *const generations[] = {
    " address aggregate annotations bin_cmp buffer-pages cacert cgroup cgroup-path cgroupmap count cpu debug"
    " delimited dry-run exact exe filter folded follow format frequency hash-storage-size header-file help"
    " include include-idle include-self inlines interval kernel-stack kernel-stacks-only kernel-threads-only"
    " labels lines list max-block-time max-depth max-events max-stack-size min-block-time mntnsmap msg-filter"
    " name no-debuginfod no-demangle no-inline no-python offset output perf-max-stack-depth perpid pid"
    " print_cpu quiet raw regexp retries save-symbols stack-storage-size state string-size summary"
    " sym_file_list symbols tid time timeout timestamp to token-file uid unix-timestamp unwind"
    " upload-dynamic-symbols upload-gopclntab user-stack user-stacks-only user-threads-only verbose version"
    " where whole ",
    " duration max-memory no-runtime ",
};

static bool is_entry(const struct argp_option *option)
{
    return option && (option->name || option->key || option->doc || option->group);
}

static size_t generation_of(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(generations); i++)
        for (const char *found = generations[i]; (found = strstr(found, name)); found++)
            if (found[-1] == ' ' && found[strlen(name)] == ' ')
                return i;
    return ARRAY_SIZE(generations);
}

/* Whether other options start with the first `length` bytes of `name`, and all of them are newer. */
static bool needs_alias(const char *name, size_t length, const struct argp *const *all)
{
    bool is_shared = false;

    for (; *all; all++) {
        for (const struct argp_option *other = (*all)->options; is_entry(other); other++) {
            if (!other->name || strncmp(other->name, name, length) != 0 || !strcmp(other->name, name))
                continue;
            if (!other->name[length] || generation_of(other->name) <= generation_of(name))
                return false;
            is_shared = true;
        }
    }
    return is_shared;
}

const struct argp *abbreviations_keep(const struct argp *group, const struct argp *const *all,
                                      struct arena *arena)
{
    AUTO_VECTOR VECTOR(struct argp_option) table = {0};
    struct argp copy = *group;

    for (const struct argp_option *option = group->options; is_entry(option); option++) {
        if (!VECTOR_PUSH(&table, *option))
            return NULL;
        for (size_t length = 1; option->name && option->name[length]; length++) {
            struct argp_option alias = {.flags = OPTION_ALIAS | OPTION_HIDDEN};

            if (needs_alias(option->name, length, all) &&
                !((alias.name = arena_copy(arena, option->name, length)) && VECTOR_PUSH(&table, alias)))
                return NULL;
        }
    }
    if (!VECTOR_PUSH(&table, (struct argp_option){0}))
        return NULL;
    copy.options = arena_copy(arena, table.items, table.count * sizeof(*table.items));
    return copy.options ? arena_copy(arena, &copy, sizeof(copy)) : NULL;
}
