/* The options that say which stacks to take, and how much of them. */
#include "cli/options.h"
#include "runtimes/runtime.h"

enum {
    OPTION_INTERVAL = 0x100,
    OPTION_HASH_STORAGE_SIZE,
    OPTION_STACK_STORAGE_SIZE,
};

/* Each bucket of the stack maps takes 5 KiB, and more gain nothing: a stack that finds no bucket is sent
 * whole. */
#define MOST_BUCKETS 16384
#define MOST_COUNT_SLOTS (1 << 20)

static error_t parse_counting(int key, char *argument, struct argp_state *state)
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
        return arguments_check(state, parse_period("interval", argument, &options->interval));
    case OPTION_HASH_STORAGE_SIZE:
        return arguments_check(
            state, parse_number("size for --hash-storage-size", argument, 1, INT32_MAX, &options->max_rows));
    case OPTION_STACK_STORAGE_SIZE:
        error = parse_number("size for --stack-storage-size", argument, 1, INT32_MAX, &number);
        options->stacks.count_slots = (uint32_t)MIN(number, MOST_COUNT_SLOTS);
        options->stacks.buckets = (uint32_t)MIN(number, MOST_BUCKETS);
        return arguments_check(state, error);
    case ARGP_KEY_END:
        options->timestamps = options->interval;
        if (!options->stacks.kernel && !options->stacks.user)
            return arguments_check(state,
                                   error_usage("-U and -K exclude each other; give neither for both stacks"));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option counting_table[] = {
    {NULL, 0, NULL, 0, "Stacks:", SECTION_STACKS},
    {"user-stacks-only", 'U', NULL, 0, "No kernel frames", 0},
    {"kernel-stacks-only", 'K', NULL, 0, "No user frames", 0},
    {"hash-storage-size", OPTION_HASH_STORAGE_SIZE, "N", 0, "Keep at most N distinct stacks (default 500000)",
     0},
    {"stack-storage-size", OPTION_STACK_STORAGE_SIZE, "N", 0, "Size of the kernel's tables of stacks", 0},
    {"delimited", 'd', NULL, 0, "A mark between kernel and user frames", SECTION_OUTPUT},
    {"interval", OPTION_INTERVAL, "TIME", 0,
     "Report this often; to a new file each time, if -o has %H%M%S or the like", 0},
    {0},
};

const struct argp counting_options = {.options = counting_table, .parser = parse_counting};

enum {
    OPTION_MAX_DEPTH = 0x100,
    OPTION_MAX_STACK_SIZE,
    OPTION_MAX_MEMORY,
    OPTION_UNWIND,
    OPTION_NO_PYTHON,
    OPTION_NO_RUNTIME,
};

static error_t parse_unwind(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct stack_options *stacks = &options->stacks;
    struct error *error;
    uint64_t number;

    switch (key) {
    case OPTION_MAX_DEPTH:
        error = parse_number("depth for --max-depth", argument, 1, MOST_STACK_FRAMES, &number);
        stacks->max_frames = (uint32_t)number;
        return arguments_check(state, error);
    case OPTION_MAX_STACK_SIZE:
        error = parse_size("size for --max-stack-size", argument, 1 << 10, MOST_STACK_BYTES, &number);
        stacks->max_bytes = (uint32_t)number;
        stacks->outer_bytes = 0;
        return arguments_check(state, error);
    case OPTION_MAX_MEMORY:
        return arguments_check(state, parse_size("size for --max-memory", argument, 32 << 20,
                                                 UINT64_C(1) << 40, &options->max_memory));
    case OPTION_UNWIND:
        if (strcmp(argument, "auto") != 0 && strcmp(argument, "fp") != 0)
            return arguments_check(state, error_usage("unknown --unwind '%s'; use auto or fp", argument));
        stacks->unwinding = strcmp(argument, "fp") != 0 ? UNWIND_AUTO : UNWIND_FRAME_POINTERS;
        return 0;
    case OPTION_NO_RUNTIME:
        stacks->runtimes &= ~runtimes_with_own_frames();
        return 0;
    case OPTION_NO_PYTHON:
        stacks->runtimes &= ~(1U << RUNTIME_PYTHON);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option unwind_table[] = {
    {"unwind", OPTION_UNWIND, "auto|fp", 0, "fp: the kernel follows frame pointers", SECTION_STACKS},
    {"max-depth", OPTION_MAX_DEPTH, "N", 0, "Unwind at most N user frames (default 32768)", SECTION_STACKS},
    {"perf-max-stack-depth", 0, NULL, OPTION_ALIAS, NULL, 0},
    {"max-stack-size", OPTION_MAX_STACK_SIZE, "SIZE", 0, "Copy at most this much stack (default: adaptive)",
     0},
    {"no-runtime", OPTION_NO_RUNTIME, NULL, 0, "Read no frames from any interpreter or virtual machine", 0},
    {"no-python", OPTION_NO_PYTHON, NULL, 0, "Show the interpreter's own frames in place of Python's", 0},
    {0},
};

static const struct argp_option memory_table[] = {
    {"max-memory", OPTION_MAX_MEMORY, "SIZE", 0, "Use at most this much memory (default 1G)", SECTION_STACKS},
    {0}};

const struct argp unwind_options = {.options = unwind_table, .parser = parse_unwind};
const struct argp memory_option = {.options = memory_table, .parser = parse_unwind};
