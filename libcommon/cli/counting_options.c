#include <inttypes.h>

#include "cli/arguments.h"
#include "cli/options.h"
#include "report/output.h"

enum {
    OPTION_FORMAT = 0x100,
    OPTION_INTERVAL,
    OPTION_HASH_STORAGE_SIZE,
    OPTION_STACK_STORAGE_SIZE,
};

/* Each takes 5 KiB, and more gain nothing: a stack that finds no bucket is sent whole. */
#define MOST_BUCKETS 16384
#define MOST_KERNEL_ROWS (1 << 20)

static struct error *choose_writer(struct options *options, const struct writer *writer)
{
    if (options->writer && options->writer != writer)
        return error_usage("the formats %s and %s were both asked for; keep one", options->writer->name,
                           writer->name);
    options->writer = writer;
    return NULL;
}

static struct error *settle(struct options *options)
{
    const char *path = options->output_path ?: "";

    if (!options->stacks.kernel && !options->stacks.user)
        return error_usage("-U and -K exclude each other; give neither for both stacks");
    options->writer = writer_for_path(path) ?: options->writer ?: &text_writer;
    options->shows_all_labels = options->writer->has_all_labels && !options->has_label_keys;
    options->rotates = options->interval && strchr(path, '%');
    if (!options->writer->is_binary)
        return NULL;
    options->naming.lines |= options->naming.inlines;
    if (options->interval && !options->rotates)
        return error_usage("a pprof file holds one interval; give -o a name with the time in it, as in "
                           "'cpu-%%Y%%m%%dT%%H%%M%%S.pb.gz'");
    if (output_path_is_stdout(options->output_path) && isatty(STDOUT_FILENO))
        return error_usage("pprof is not for a terminal; write it to a file, as with -o cpu.pb.gz");
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct error *error;
    uint64_t number;

    switch (key) {
    case 'f':
        return arguments_check(state, choose_writer(options, &folded_writer));
    case 'd':
        options->style.delimited = true;
        return 0;
    case 'U':
        options->stacks.kernel = false;
        return 0;
    case 'K':
        options->stacks.user = false;
        return 0;
    case OPTION_FORMAT:
        if (!writer_named(argument))
            return arguments_check(state, error_usage("unknown format '%s'; use %s", argument, writer_names));
        return arguments_check(state, choose_writer(options, writer_named(argument)));
    case OPTION_INTERVAL:
        return arguments_check(state, parse_seconds("interval", argument, &options->interval));
    case OPTION_HASH_STORAGE_SIZE:
        return arguments_check(
            state, parse_number("size for --hash-storage-size", argument, 1, INT32_MAX, &options->max_rows));
    case OPTION_STACK_STORAGE_SIZE:
        error = parse_number("size for --stack-storage-size", argument, 1, INT32_MAX, &number);
        options->kernel_rows = (uint32_t)MIN(number, MOST_KERNEL_ROWS);
        options->stacks.buckets = (uint32_t)MIN(number, MOST_BUCKETS);
        return arguments_check(state, error);
    case ARGP_KEY_END:
        return arguments_check(state, settle(options));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "Stacks:", SECTION_STACKS},
    {"user-stacks-only", 'U', NULL, 0, "No kernel frames", 0},
    {"kernel-stacks-only", 'K', NULL, 0, "No user frames", 0},
    {"hash-storage-size", OPTION_HASH_STORAGE_SIZE, "N", 0, "Keep at most N distinct stacks (default 500000)",
     0},
    {"stack-storage-size", OPTION_STACK_STORAGE_SIZE, "N", 0, "Size of the kernel's tables of stacks", 0},
    {"folded", 'f', NULL, 0, "One line per stack, for flamegraph.pl", SECTION_OUTPUT},
    {"delimited", 'd', NULL, 0, "A mark between kernel and user frames", 0},
    {"format", OPTION_FORMAT, "FORMAT", 0, "text (default), folded, json or pprof", 0},
    {"interval", OPTION_INTERVAL, "SECONDS", 0,
     "Report this often; to a new file each time, if -o has %H%M%S or the like", 0},
    {0},
};

const struct argp counting_options = {.options = table, .parser = parse};

void describe_run(const struct options *options, const char *remark, struct text *header)
{
    const struct stack_options *stacks = &options->stacks;

    text_printf(header, " by %s stack%s",
                !stacks->kernel ? "user"
                : !stacks->user ? "kernel"
                                : "user + kernel",
                remark);
    if (options->duration)
        text_printf(header, " for %" PRIu64 " secs.\n", options->duration);
    else
        text_append(header, "... Hit Ctrl-C to end.\n");
}
