#include "cli/arguments.h"
#include "cli/options.h"

enum {
    OPTION_MAX_DEPTH = 0x100,
    OPTION_MAX_STACK_SIZE,
    OPTION_MAX_MEMORY,
    OPTION_UNWIND,
    OPTION_NO_PYTHON,
};

static error_t parse(int key, char *argument, struct argp_state *state)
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
        return arguments_check(state, error);
    case OPTION_MAX_MEMORY:
        return arguments_check(state, parse_size("size for --max-memory", argument, 32 << 20,
                                                 UINT64_C(1) << 40, &options->max_memory));
    case OPTION_UNWIND:
        if (strcmp(argument, "auto") != 0 && strcmp(argument, "fp") != 0)
            return arguments_check(state, error_usage("unknown --unwind '%s'; use auto or fp", argument));
        stacks->unwinding = strcmp(argument, "fp") != 0 ? UNWIND_AUTO : UNWIND_FRAME_POINTERS;
        return 0;
    case OPTION_NO_PYTHON:
        stacks->python = false;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option table[] = {
    {"unwind", OPTION_UNWIND, "auto|fp", 0, "fp: the kernel follows frame pointers", SECTION_STACKS},
    {"max-depth", OPTION_MAX_DEPTH, "N", 0, "Unwind at most N user frames (default 1024)", SECTION_STACKS},
    {"perf-max-stack-depth", 0, NULL, OPTION_ALIAS, NULL, 0},
    {"max-stack-size", OPTION_MAX_STACK_SIZE, "SIZE", 0, "Copy at most this much stack (default 128K)", 0},
    {"no-python", OPTION_NO_PYTHON, NULL, 0, "Show the interpreter's own frames in place of Python's", 0},
    {0},
};

static const struct argp_option memory_table[] = {
    {"max-memory", OPTION_MAX_MEMORY, "SIZE", 0, "Use at most this much memory (default 1G)", SECTION_STACKS},
    {0}};

const struct argp reach_options = {.options = table, .parser = parse};
const struct argp memory_option = {.options = memory_table, .parser = parse};
