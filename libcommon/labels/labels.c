#include "labels/labels.h"

#include <stdio.h>

const char builtin_label_keys[] = "comm, thread_name, pid, tid, cpu";

static const struct builtin {
    const char *key;
    size_t offset; /* in the event's header */
    bool is_number;
} builtins[] = {
    {"comm", offsetof(struct event_header, comm), false},
    {"thread_name", offsetof(struct event_header, thread_name), false},
    {"pid", offsetof(struct event_header, pid), true},
    {"tid", offsetof(struct event_header, tid), true},
    {"cpu", offsetof(struct event_header, cpu), true},
};

static const struct builtin *find_builtin(const char *key)
{
    for (size_t i = 0; i < ARRAY_SIZE(builtins); i++)
        if (!strcmp(key, builtins[i].key))
            return &builtins[i];
    return NULL;
}

const char *event_label(struct event_labels *labels, const char *key)
{
    const struct builtin *builtin = find_builtin(key);
    if (!builtin)
        return NULL;

    const char *field = (const char *)labels->header + builtin->offset;
    if (!builtin->is_number)
        return field;

    char *digits = labels->numbers[(builtin->offset - offsetof(struct event_header, pid)) / sizeof(uint32_t)];
    uint32_t number;

    memcpy(&number, field, sizeof(number));
    snprintf(digits, sizeof(labels->numbers[0]), "%u", number);
    return digits;
}

bool label_key_exists(const char *key)
{
    return find_builtin(key);
}

static bool is_allowed(const struct label_list *conditions, const char *key, const char *value)
{
    VECTOR_FOR_EACH (condition, conditions)
        if (value && !strcmp(condition->key, key) && !strcmp(condition->value, value))
            return true;
    return false;
}

bool event_labels_match(struct event_labels *labels, const struct label_list *conditions)
{
    VECTOR_FOR_EACH (condition, conditions)
        if (!is_allowed(conditions, condition->key, event_label(labels, condition->key)))
            return false;
    return true;
}

void label_append(struct text *text, const char *key, const char *value)
{
    text_append_escaped(text, key);
    text_append(text, "=");
    text_append_escaped(text, value ?: "(none)");
}
