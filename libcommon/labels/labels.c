#include "labels/labels.h"

const char *const wait_state_names[WAIT_STATE_COUNT] = {
    [WAIT_SLEEPING] = "sleeping",
    [WAIT_UNINTERRUPTIBLE] = "uninterruptible",
    [WAIT_PREEMPTED] = "preempted",
};

static const char *const wait_kind_names[WAIT_KIND_COUNT] = {
    [WAIT_FOR_NOTHING] = "none",    [WAIT_FOR_LOCK] = "lock",       [WAIT_FOR_DISK] = "disk",
    [WAIT_FOR_NETWORK] = "network", [WAIT_FOR_PIPE] = "pipe",       [WAIT_FOR_POLL] = "poll",
    [WAIT_FOR_SLEEP] = "sleep",     [WAIT_FOR_CHILD] = "child",     [WAIT_FOR_PAGE_FAULT] = "page_fault",
    [WAIT_FOR_CPU] = "runqueue",    [WAIT_FOR_QUOTA] = "throttled", [WAIT_FOR_OTHER] = "other",
};

enum builtin {
    KEY_PID,
    KEY_TID,
    KEY_CPU,
    KEY_COMM,
    KEY_THREAD_NAME,
    KEY_STATE,
    KEY_CGROUP, /* from here on, they come in the trailer */
    KEY_CONTAINER,
    NOT_BUILT_IN,
};

static const char *const builtin_keys[] = {"pid",         "tid",   "cpu",    "comm",
                                           "thread_name", "state", "cgroup", "container"};

static enum builtin find_builtin(const char *key)
{
    enum builtin builtin = 0;

    while (builtin < NOT_BUILT_IN && strcmp(key, builtin_keys[builtin]) != 0)
        builtin++;
    return builtin;
}

/* Writes a string that ends there, and returns its start. snprintf() took a twentieth of a sample's time. */
static const char *decimal_before(char *end, uint32_t number)
{
    *--end = '\0';
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

/* Returns the value under `key`, valid as long as `labels`; or NULL. */
static const char *event_label(struct event_labels *labels, const char *key)
{
    if (!labels->header)
        return label_set_find(labels->set, key);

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
    case KEY_CGROUP ... NOT_BUILT_IN:
        return (labels->set ? label_set_find(labels->set, key) : NULL)
                   ?: strcmp(key, WAIT_KEY) != 0 ? NULL
                                                 : wait_kind_names[labels->wait];
    default:
        return decimal_before(labels->numbers[builtin] + sizeof(labels->numbers[builtin]), numbers[builtin]);
    }
}

bool label_is_builtin(const char *key)
{
    return find_builtin(key) != NOT_BUILT_IN;
}

bool label_is_numeric(const char *key)
{
    return find_builtin(key) <= KEY_CPU;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct label *)a)->key, ((const struct label *)b)->key);
}

bool event_labels_list(struct event_labels *labels, const struct key_list *keys, struct label_list *list)
{
    bool has_room = true;

    list->count = 0;
    if (keys) {
        VECTOR_FOR_EACH (key, keys)
            has_room &= VECTOR_PUSH(list, (struct label){*key, event_label(labels, *key)});
        return has_room;
    }
    for (enum builtin builtin = 0; labels->header && builtin < KEY_CGROUP; builtin++) {
        const struct label label = {builtin_keys[builtin], event_label(labels, builtin_keys[builtin])};

        has_room &= !label.value || VECTOR_PUSH(list, label);
    }
    for (struct label label = {0}; labels->set && label_set_next(labels->set, &label);)
        has_room &= VECTOR_PUSH(list, label);
    if (labels->wait && !(labels->set && label_set_find(labels->set, WAIT_KEY)))
        has_room &= VECTOR_PUSH(list, (struct label){WAIT_KEY, wait_kind_names[labels->wait]});
    /* Sorted, since a program may set the same labels in any order. */
    VECTOR_SORT(list, by_key);
    return has_room;
}

/* `docker ps` shows only the start of an id. */
static bool is_match(const struct label *condition, const char *value)
{
    enum {
        SHORT_CONTAINER_ID = 12
    };
    const size_t length = strlen(condition->value);

    if (length >= SHORT_CONTAINER_ID && find_builtin(condition->key) == KEY_CONTAINER)
        return !strncmp(condition->value, value, length);
    return !strcmp(condition->value, value);
}

static bool is_allowed(const struct label_list *conditions, const char *key, const char *value)
{
    VECTOR_FOR_EACH (condition, conditions)
        if (value && !strcmp(condition->key, key) && is_match(condition, value))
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
