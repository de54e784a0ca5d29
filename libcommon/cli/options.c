#include "cli/options.h"

struct options options_for(const char *tool, const char *unit)
{
    return (struct options){
        .tool = tool,
        .unit = unit,
        .sampling.cpu = -1,
        .stacks =
            {.kernel = true, .user = true, .buckets = 1024, .max_frames = 1024, .max_bytes = 128 * 1024},
        .files.debuginfod = true,
        .naming = {.inlines = true, .demangle = true},
        .max_rows = 500000,
    };
}

void options_deinit(struct options *options)
{
    free(options->target.pids.items);
    free(options->target.tids.items);
    free((void *)options->label_keys.items);
    free((void *)options->files.supplied.items);
    free(options->conditions.items);
}
