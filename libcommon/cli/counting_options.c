#include <inttypes.h>

#include "cli/arguments.h"
#include "cli/options.h"

enum {
    OPTION_INTERVAL = 0x100,
    OPTION_HASH_STORAGE_SIZE,
    OPTION_STACK_STORAGE_SIZE,
};

/* Each takes 5 KiB, and more gain nothing: a stack that finds no bucket is sent whole. */
#define MOST_BUCKETS 16384
#define MOST_KERNEL_ROWS (1 << 20)

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct error *error;
    uint64_t number;

    switch (key) {
    case 'd':
        options->style.delimited = true;
        return 0;
    case 'U':
        options->stacks.kernel = false;
        return 0;
    case 'K':
        options->stacks.user = false;
        return 0;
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
        if (!options->stacks.kernel && !options->stacks.user)
            return arguments_check(state,
                                   error_usage("-U and -K exclude each other; give neither for both stacks"));
        return 0;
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
    {"delimited", 'd', NULL, 0, "A mark between kernel and user frames", SECTION_OUTPUT},
    {"interval", OPTION_INTERVAL, "SECONDS", 0,
     "Report this often; to a new file each time, if -o has %H%M%S or the like", 0},
    {0},
};

const struct argp counting_options = {.options = table, .parser = parse};
