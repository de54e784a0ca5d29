#include "cli/arguments.h"
#include "cli/options.h"

enum {
    OPTION_LABELS = 0x100,
    OPTION_HASH_STORAGE_SIZE,
    OPTION_STACK_STORAGE_SIZE,
};

/* Each takes 5 KiB, and more gain nothing: a stack that finds no bucket is sent whole. */
#define MOST_BUCKETS 16384

static struct error *parse_keys(char *list, struct options *options)
{
    const size_t before = options->label_keys.count;

    options->has_label_keys = true;
    if (!strcmp(list, "none"))
        return NULL;
    for (const char *key; (key = next_list_item(&list));) {
        if (!strcmp(key, "none"))
            return error_usage("--labels none means no root at all; give it alone");
        TRY_ALLOC(VECTOR_PUSH(&options->label_keys, key));
    }
    if (options->label_keys.count == before)
        return error_usage("--labels needs a key; give none, or some of: %s", builtin_label_keys);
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
    case OPTION_LABELS:
        return arguments_check(state, parse_keys(argument, options));
    case OPTION_HASH_STORAGE_SIZE:
        return arguments_check(
            state, parse_number("size for --hash-storage-size", argument, 1, INT32_MAX, &options->max_rows));
    case OPTION_STACK_STORAGE_SIZE:
        error = parse_number("size for --stack-storage-size", argument, 1, INT32_MAX, &number);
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
    {"stack-storage-size", OPTION_STACK_STORAGE_SIZE, "N", 0,
     "Buckets for frame-pointer stacks (default 1024)", 0},
    {"folded", 'f', NULL, 0, "One line per stack, for flamegraph.pl", SECTION_OUTPUT},
    {"delimited", 'd', NULL, 0, "A mark between kernel and user frames", 0},
    {"labels", OPTION_LABELS, "KEY,...", 0, "Root frames: comm, thread_name, pid, tid, cpu; or none", 0},
    {0},
};

const struct argp counting_options = {.options = table, .parser = parse};
