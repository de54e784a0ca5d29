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
        .waits.filter = {.longest = UINT64_MAX, .task_states = ANY_TASK_STATE, .wait_states = ~0U},
        .stacks = {.kernel = true,
                   .user = true,
                   .runtimes = ~0U,
                   .count_slots = 16384,
                   .buckets = 1024,
                   .max_frames = 32768,
                   .max_bytes = 128 * 1024,
                   .outer_bytes = (1024 - 128) * 1024},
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
    free((void *)options->target.names.items);
    free((void *)options->label_keys.items);
    free((void *)options->files.supplied.items);
    free(options->filter.conditions.items);
    arena_deinit(&options->arena);
}

bool options_export(const struct options *options)
{
    return options->push.url || options_only_export(options);
}

bool options_only_export(const struct options *options)
{
    return !options->is_rereading && (options->discards_reports || options->format == &otlp_format);
}

const struct key_list *options_aggregate_keys(const struct options *options)
{
    if (options->shows_all_labels || options_only_export(options))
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
    return (options->shows_all_labels && !options_only_export(options)) ||
           is_asked_before(options, key, SIZE_MAX);
}

bool options_tell_wait_kinds(const struct options *options)
{
    return options->waits.by_kind || is_asked_before(options, WAIT_KEY, SIZE_MAX);
}

struct label_needs options_label_needs(const struct options *options)
{
    struct label_needs needs = {
        .application = options_export(options) || options->shows_all_labels || options->style.wide ||
                       options->implied_needs.application,
        .cgroup = options_export(options) || label_is_used(options, "cgroup") ||
                  label_is_used(options, "container"),
        .tid = label_is_used(options, "tid"),
        .cpu = label_is_used(options, "cpu"),
    };
    const char *key;

    for (size_t i = 0; (key = asked_key(options, i)); i++)
        needs.application |= !label_is_builtin(key);
    /* They are found through a process's files. */
    needs.application &= options->stacks.unwinding != UNWIND_BUILD_IDS_ONLY;
    needs.thread_names = needs.application && (options->style.wide || options->implied_needs.thread_names ||
                                               is_asked_before(options, RUNTIME_THREAD_KEY, SIZE_MAX));
    return needs;
}

/* A live event can have any built-in label, but a recorded one has only those that were written. */
static bool has_come_up(const struct options *options, const struct pipeline *pipeline, const char *key)
{
    const struct interner *seen = &pipeline->label_keys;
    const bool is_live = !options->is_rereading;

    if (is_live && !strcmp(key, "state"))
        return pipeline->accounts.type.has_state;
    if (!strcmp(key, WAIT_KEY) && pipeline->wait_kinds.are_told)
        return true;
    return (is_live && label_is_builtin(key) && strcmp(key, "container") != 0) ||
           seen->entries.count >= MAX_KEYS_NOTED || interner_find(seen, key, strlen(key), &(uint32_t){0});
}

static void list_keys(const struct pipeline *pipeline, bool is_live, struct text *line)
{
    const struct interner *seen = &pipeline->label_keys;
    const bool has_waits = is_live && pipeline->accounts.type.has_state;

    text_append(line, is_live || seen->entries.count ? " (there are: " : " (there are none");
    if (is_live)
        text_printf(line, "comm, thread_name, pid, tid, cpu, cgroup%s",
                    has_waits ? ", state, " WAIT_KEY : "");
    for (size_t i = 0; i < MIN(seen->entries.count, MAX_KEYS_SHOWN); i++) {
        const char *key = seen->entries.items[i].bytes;

        if ((is_live && !strcmp(key, "cgroup")) || (has_waits && !strcmp(key, WAIT_KEY)))
            continue;
        text_append(line, is_live || i ? ", " : "");
        text_append_escaped(line, key);
    }
    text_append(line, seen->entries.count > MAX_KEYS_SHOWN ? ", ...)" : ")");
}

void options_describe_missing_keys(const struct options *options, const struct pipeline *pipeline,
                                   const char *lead, struct text *line)
{
    size_t missing = 0;
    const char *key;

    for (size_t i = 0; (key = asked_key(options, i)); i++) {
        if (has_come_up(options, pipeline, key) || is_asked_before(options, key, i))
            continue;
        if (missing++)
            text_printf(line, " or '%s'", key);
        else
            text_printf(line, "%sno event had the label '%s'", lead, key);
    }
    if (missing)
        list_keys(pipeline, !options->is_rereading, line);
}
