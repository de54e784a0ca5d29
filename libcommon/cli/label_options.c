#include "cli/arguments.h"
#include "cli/options.h"

enum {
    OPTION_LABELS = 0x100,
};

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
    return key == OPTION_LABELS ? arguments_check(state, parse_keys(argument, state->input))
                                : ARGP_ERR_UNKNOWN;
}

static const struct argp_option table[] = {
    {"labels", OPTION_LABELS, "KEY,...", 0, "Show these: comm, thread_name, pid, tid, cpu; or none",
     SECTION_OUTPUT},
    {0},
};

const struct argp label_options = {.options = table, .parser = parse};
