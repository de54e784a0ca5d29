/* The key=value pairs that an event carries, and the user's choice among them. */
#pragma once

#include "bpf/abi/records.h"
#include "labels/label_set.h"

NAMED_VECTOR(label_list, struct label);
NAMED_VECTOR(key_list, const char *);

/* What a wait was for, unless the application has a label with this key. */
#define WAIT_KEY "wait"

enum wait_kind {
    WAIT_KIND_UNTOLD, /* the event has no such label */
    WAIT_FOR_NOTHING, /* the thread was running */
    WAIT_FOR_LOCK,
    WAIT_FOR_DISK,
    WAIT_FOR_NETWORK,
    WAIT_FOR_PIPE,
    WAIT_FOR_POLL,
    WAIT_FOR_SLEEP,
    WAIT_FOR_CHILD,
    WAIT_FOR_PAGE_FAULT,
    WAIT_FOR_CPU,
    WAIT_FOR_QUOTA,
    WAIT_FOR_OTHER,
    WAIT_KIND_COUNT,
};

/* The labels of one event. */
struct event_labels {
    const struct event_header *header; /* NULL if all are in the set, as in a recording */
    const struct label_set *set;       /* those from its trailer; may be NULL */
    enum wait_kind wait;
    char numbers[3][12]; /* as text: pid, tid, cpu */
};

/* The values of the key "state", which only waits have. */
extern const char *const wait_state_names[WAIT_STATE_COUNT];

/* Whether the key is built in, like "pid" or "comm". An application's label with such a key gets "app."
 * before it. */
bool label_is_builtin(const char *key);

/* Whether its values are numbers. */
bool label_is_numeric(const char *key);

/* Replaces `list` with the labels under `keys`, where a missing one has the value NULL; or with all, if
 * `keys` is NULL. */
MUST_USE bool event_labels_list(struct event_labels *labels, const struct key_list *keys,
                                struct label_list *list);

/* Whether the event has, for each key among `conditions`, one of the values given for that key. */
bool event_labels_match(struct event_labels *labels, const struct label_list *conditions);

/* Appends "key=value", safe to print. A `value` of NULL reads "(none)". */
void label_append(struct text *text, const char *key, const char *value);
