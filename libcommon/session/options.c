#include "session/options.h"

enum {
    MAX_KEYS_SHOWN = 40,
};

struct options options_for(const char *tool)
{
    static const char *const default_keys[] = {"thread_name", "pid"};

    return (struct options){
        .default_keys = {.items = (const char **)default_keys, .count = ARRAY_SIZE(default_keys)},
        .tid_flag = "-L",
        .tool = tool,
        .target = {.only_cpu = -1, .only_uid = -1},
        .sampling.cpu = -1,
        .stacks = {.kernel = true,
                   .user = true,
                   .runtimes = ~0U,
                   .count_slots = 16384,
                   .buckets = 1024,
                   .max_frames = 1024,
                   .max_bytes = 128 * 1024},
        .files.debuginfod = true,
        .naming = {.inlines = true, .demangle = true},
        .max_memory = 1 << 30,
        .max_rows = 500000,
        .default_format = &text_format,
        .style = {.root = ROOT_DASHED,
                  .frames = {.indent = "    ", .offset = true, .module = true},
                  .count_indent = "        "},
    };
}

void options_deinit(struct options *options)
{
    free(options->target.pids.items);
    free(options->target.tids.items);
    free((void *)options->label_keys.items);
    free((void *)options->files.supplied.items);
    free(options->filter.conditions.items);
    arena_deinit(&options->arena);
}

const struct key_list *options_aggregate_keys(const struct options *options)
{
    if (options->shows_all_labels)
        return NULL;
    return options->has_label_keys ? &options->label_keys : &options->default_keys;
}

/* Returns the `index`th key that --labels and --where name, or NULL. */
static const char *asked_key(const struct options *options, size_t index)
{
    if (index < options->label_keys.count)
        return options->label_keys.items[index];
    index -= options->label_keys.count;
    return index < options->filter.conditions.count ? options->filter.conditions.items[index].key : NULL;
}

static bool is_asked_before(const struct options *options, const char *wanted, size_t end)
{
    const char *key;

    for (size_t i = 0; i < end && (key = asked_key(options, i)); i++)
        if (!strcmp(key, wanted))
            return true;
    return false;
}

/* Whether --labels or --where names `key`, or the output has all labels. */
static bool label_is_used(const struct options *options, const char *key)
{
    return options->shows_all_labels || is_asked_before(options, key, SIZE_MAX);
}

struct label_needs options_label_needs(const struct options *options)
{
    struct label_needs needs = {
        .application = options->shows_all_labels,
        .cgroup = label_is_used(options, "cgroup") || label_is_used(options, "container"),
        .tid = label_is_used(options, "tid"),
        .cpu = label_is_used(options, "cpu"),
    };
    const char *key;

    for (size_t i = 0; (key = asked_key(options, i)); i++)
        needs.application |= !label_is_builtin(key);
    /* They are found through a process's files. */
    needs.application &= options->stacks.unwinding != UNWIND_BUILD_IDS_ONLY;
    return needs;
}

static bool has_come_up(const struct pipeline *pipeline, const char *key)
{
    const struct interner *seen = &pipeline->label_keys;

    if (!strcmp(key, "state"))
        return pipeline->accounts.type.has_state;
    return (label_is_builtin(key) && strcmp(key, "container") != 0) ||
           seen->entries.count >= MAX_KEYS_NOTED || interner_find(seen, key, strlen(key), &(uint32_t){0});
}

void options_describe_missing_keys(const struct options *options, const struct pipeline *pipeline,
                                   struct text *line)
{
    const struct interner *seen = &pipeline->label_keys;
    size_t missing = 0;
    const char *key;

    for (size_t i = 0; (key = asked_key(options, i)); i++)
        if (!has_come_up(pipeline, key) && !is_asked_before(options, key, i))
            text_printf(line, missing++ ? " or '%s'" : "; no event had the label '%s'", key);
    if (!missing)
        return;
    text_printf(line, " (there are: comm, thread_name, pid, tid, cpu, cgroup%s",
                pipeline->accounts.type.has_state ? ", state" : "");
    for (size_t i = 0; i < MIN(seen->entries.count, MAX_KEYS_SHOWN); i++)
        if (strcmp(key = seen->entries.items[i].bytes, "cgroup") != 0)
            text_printf(line, ", %s", key);
    text_append(line, seen->entries.count > MAX_KEYS_SHOWN ? ", ...)" : ")");
}
