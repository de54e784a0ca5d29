#include "cli/options.h"

struct options options_for(const char *tool, const char *unit)
{
    static const char *const default_keys[] = {"thread_name", "pid"};

    return (struct options){
        .default_keys = {.items = (const char **)default_keys, .count = ARRAY_SIZE(default_keys)},
        .kernel_rows = 16384,
        .tid_flag = "-L",
        .tool = tool,
        .unit = unit,
        .target = {.only_cpu = -1, .only_uid = -1},
        .sampling.cpu = -1,
        .stacks = {.kernel = true,
                   .user = true,
                   .python = true,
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
    free(options->conditions.items);
    arena_deinit(&options->arena);
}

const struct key_list *options_aggregate_keys(const struct options *options)
{
    if (options->shows_all_labels)
        return NULL;
    return options->has_label_keys ? &options->label_keys : &options->default_keys;
}
