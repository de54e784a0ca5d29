/* The key=value pairs that an event carries, and the user's choice among them. */
#pragma once

#include "base/text.h"
#include "bpf/records.h"

struct label {
    const char *key;
    const char *value; /* as the traced program had it, so not yet safe to print */
};

NAMED_VECTOR(label_list, struct label);
NAMED_VECTOR(key_list, const char *);

/* The labels of one event. */
struct event_labels {
    const struct event_header *header;
    char numbers[3][12]; /* as text: pid, tid, cpu */
};

/* The keys that every event has, for messages. */
extern const char builtin_label_keys[];

/* The values of the key "state", which only waits have. */
extern const char *const wait_state_names[WAIT_STATE_COUNT];

/* Returns the value under `key`, valid as long as `labels`; or NULL. */
const char *event_label(struct event_labels *labels, const char *key);

/* Whether any event can have this key. */
bool label_key_exists(const char *key);

/* Whether the event has, for each key among `conditions`, one of the values given for that key. */
bool event_labels_match(struct event_labels *labels, const struct label_list *conditions);

/* Appends "key=value", safe to print. A `value` of NULL reads "(none)". */
void label_append(struct text *text, const char *key, const char *value);
