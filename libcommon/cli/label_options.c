#include "cli/options.h"
#include "labels/trace_ids.h"

enum {
    OPTION_LABELS = 0x100,
    OPTION_WHERE,
};

static const char *usual_key(const char *key)
{
    return id_kind_of(key) ? id_key(id_kind_of(key)) : key;
}

static bool has_key(const struct key_list *keys, const char *wanted)
{
    VECTOR_FOR_EACH (key, keys)
        if (!strcmp(*key, wanted))
            return true;
    return false;
}

static struct error *parse_keys(char *list, struct options *options)
{
    bool is_empty = true;

    options->has_label_keys = true;
    if (!strcmp(list, "none"))
        return NULL;
    for (const char *key; (key = next_list_item(&list));) {
        if (!strcmp(key, "none"))
            return error_usage("--labels none means no root at all; give it alone");
        is_empty = false;
        if (!has_key(&options->label_keys, usual_key(key)))
            TRY_ALLOC(VECTOR_PUSH(&options->label_keys, usual_key(key)));
    }
    if (is_empty)
        return error_usage(
            "--labels needs a key; give none, or some such as comm, thread_name, pid or trace_id");
    return NULL;
}

static char *trimmed(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && strchr(" \t\r\n", text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Truncates a --where value as an event's value is truncated, so that the two still match. */
static struct error *fit_value(struct options *options, struct label *condition)
{
    SCOPED(label_set) struct label_set set = {0};
    const size_t length = strlen(condition->value);
    const struct bytes value = {(const uint8_t *)condition->value, length};

    if (!strcmp(condition->key, "comm") || !strcmp(condition->key, "thread_name")) {
        condition->value = arena_copy(&options->arena, condition->value, MIN(length, NAME_SIZE - 1));
    } else if (!strcmp(condition->key, RUNTIME_THREAD_KEY)) {
        label_set_add_thread_name(&set, (struct label_text){.bytes = value});
        condition->value = arena_string(&options->arena, label_set_find(&set, condition->key) ?: "");
    } else if (!label_is_builtin(condition->key) && length > MAX_VALUE_SIZE) {
        label_set_add(&set, (struct label_text){.bytes = {(const uint8_t *)"k", 1}},
                      (struct label_text){.bytes = value});
        condition->value = arena_string(&options->arena, label_set_find(&set, "k") ?: "");
    }
    TRY_ALLOC(condition->value);
    return NULL;
}

static struct error *add_condition(char *text, struct options *options)
{
    char *value = strchr(text, '=');

    if (!value || value == text)
        return error_usage("bad --where '%s'; write KEY=VALUE, as in thread_name=worker", text);
    *value++ = '\0';

    const enum id_kind kind = !strcasecmp(text, "traceparent") ? TRACE_ID : id_kind_of(text);
    struct label condition = {kind ? id_key(kind) : text, kind ? trimmed(value) : value};
    struct trace_id id;

    if (kind && id_from_user(kind, condition.value, &id))
        TRY_ALLOC(condition.value = arena_string(&options->arena, id.hex));
    TRY(fit_value(options, &condition));
    TRY_ALLOC(VECTOR_PUSH(&options->filter.conditions, condition));
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    switch (key) {
    case OPTION_LABELS:
        return arguments_check(state, parse_keys(argument, state->input));
    case OPTION_WHERE:
        return arguments_check(state, add_condition(argument, state->input));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option table[] = {
    {"where", OPTION_WHERE, "KEY=VALUE", 0, "Only events with this label; repeatable", SECTION_TARGETS},
    {"labels", OPTION_LABELS, "KEY,...", 0,
     "Show these: comm, thread_name, runtime_thread, pid, tid, cpu, state, wait, cgroup, container, "
     "trace_id, or "
     "the program's own; or none",
     SECTION_OUTPUT},
    {0},
};

const struct argp label_options = {.options = table, .parser = parse};
