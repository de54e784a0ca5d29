#include "labels/labels.h"

#include <stdio.h>

const char builtin_label_keys[] = "comm, thread_name, pid, tid, cpu";

const char *const wait_state_names[WAIT_STATE_COUNT] = {
    [WAIT_SLEEPING] = "sleeping",
    [WAIT_UNINTERRUPTIBLE] = "uninterruptible",
    [WAIT_PREEMPTED] = "preempted",
};

enum builtin {
    KEY_PID,
    KEY_TID,
    KEY_CPU,
    KEY_COMM,
    KEY_THREAD_NAME,
    KEY_STATE,
    NOT_BUILT_IN,
};

static enum builtin find_builtin(const char *key)
{
    static const char *const keys[] = {"pid", "tid", "cpu", "comm", "thread_name", "state"};
    enum builtin builtin = 0;

    while (builtin < NOT_BUILT_IN && strcmp(key, keys[builtin]) != 0)
        builtin++;
    return builtin;
}

const char *event_label(struct event_labels *labels, const char *key)
{
    const struct event_header *header = labels->header;
    const uint32_t numbers[] = {[KEY_PID] = header->pid, [KEY_TID] = header->tid, [KEY_CPU] = header->cpu};
    const enum builtin builtin = find_builtin(key);

    switch (builtin) {
    case KEY_COMM:
        return header->comm;
    case KEY_THREAD_NAME:
        return header->thread_name;
    case KEY_STATE:
        return header->state < WAIT_STATE_COUNT ? wait_state_names[header->state] : NULL;
    case NOT_BUILT_IN:
        return NULL;
    default:
        snprintf(labels->numbers[builtin], sizeof(labels->numbers[builtin]), "%u", numbers[builtin]);
        return labels->numbers[builtin];
    }
}

bool label_key_exists(const char *key)
{
    return find_builtin(key) != NOT_BUILT_IN;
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
