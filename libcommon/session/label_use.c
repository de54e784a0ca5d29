#include "session/label_use.h"

enum {
    MAX_KEYS_NOTED = 1024,
    MAX_KEYS_SHOWN = 40,
};

/* Returns the `index`th key that --labels and --where name, or NULL. */
static const char *asked_key(const struct options *options, size_t index)
{
    if (index < options->label_keys.count)
        return options->label_keys.items[index];
    index -= options->label_keys.count;
    return index < options->conditions.count ? options->conditions.items[index].key : NULL;
}

static bool is_asked_before(const struct options *options, const char *wanted, size_t end)
{
    const char *key;

    for (size_t i = 0; i < end && (key = asked_key(options, i)); i++)
        if (!strcmp(key, wanted))
            return true;
    return false;
}

bool label_is_used(const struct options *options, const char *key)
{
    return options->shows_all_labels || is_asked_before(options, key, SIZE_MAX);
}

struct label_needs label_needs_of(const struct options *options)
{
    struct label_needs needs = {.application = options->shows_all_labels,
                                .cgroup =
                                    label_is_used(options, "cgroup") || label_is_used(options, "container")};
    const char *key;

    for (size_t i = 0; (key = asked_key(options, i)); i++)
        needs.application |= !label_is_builtin(key);
    /* They are found through a process's files. */
    needs.application &= options->stacks.unwinding != UNWIND_BUILD_IDS_ONLY;
    return needs;
}

struct error *note_label_keys(struct interner *seen, const struct label_set *labels)
{
    for (struct label label = {0}; seen->entries.count < MAX_KEYS_NOTED && label_set_next(labels, &label);)
        TRY_ALLOC(interner_string(seen, label.key));
    return NULL;
}

static bool has_come_up(const struct options *options, const struct interner *seen, const char *key)
{
    if (!strcmp(key, "state"))
        return options->style.counts_time;
    return (label_is_builtin(key) && strcmp(key, "container") != 0) ||
           seen->entries.count >= MAX_KEYS_NOTED || interner_find(seen, key, strlen(key), &(uint32_t){0});
}

void describe_missing_keys(const struct options *options, const struct interner *seen, struct text *line)
{
    size_t missing = 0;
    const char *key;

    for (size_t i = 0; (key = asked_key(options, i)); i++)
        if (!has_come_up(options, seen, key) && !is_asked_before(options, key, i))
            text_printf(line, missing++ ? " or '%s'" : "; no event had the label '%s'", key);
    if (!missing)
        return;
    text_printf(line, " (there are: comm, thread_name, pid, tid, cpu, cgroup%s",
                options->style.counts_time ? ", state" : "");
    for (size_t i = 0; i < MIN(seen->entries.count, MAX_KEYS_SHOWN); i++)
        if (strcmp(key = seen->entries.items[i].bytes, "cgroup") != 0)
            text_printf(line, ", %s", key);
    text_append(line, seen->entries.count > MAX_KEYS_SHOWN ? ", ...)" : ")");
}
