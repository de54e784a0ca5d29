/* The labels that came in one event's trailer, with their limits applied and their ids in one spelling. */
#pragma once

#include "base/reader.h"
#include "base/text.h"

/* The runtime's own name for the thread, unless the application has a label with this key. */
#define RUNTIME_THREAD_KEY "runtime_thread"

/* What can keep an event from having all of its labels. */
enum label_error {
    LABELS_CUT,
    LABELS_UNREADABLE,
    LABELS_NOT_LOCATED,
    LABELS_FOLDED,
    LABEL_ERROR_COUNT,
};

/* All zeros is an empty set. */
struct label_set {
    struct text pairs;  /* a key and its value, each with a NUL; and so on */
    uint32_t own_count; /* of the application's labels, without the built-in ones */
    uint32_t late_size; /* of the last pair, if it was read after the event */
    uint32_t errors;    /* a bit for each `enum label_error` */
};

struct label {
    const char *key;
    const char *value; /* as the traced program had it, so not yet safe to print */
};

void label_set_deinit(struct label_set *set);
void label_set_clear(struct label_set *set);
void label_set_assign(struct label_set *set, const struct label_set *other);

/* Removes the label that was read after the event, if there is one. */
void label_set_drop_late(struct label_set *set);

/* Goes from one label to the next. Start with a `label` of all zeros. */
bool label_set_next(const struct label_set *set, struct label *label);

/* Returns the value under `key`, or NULL. */
const char *label_set_find(const struct label_set *set, const char *key);

/* Adds a built-in label, such as "cgroup". */
void label_set_add_builtin(struct label_set *set, const char *key, struct bytes value);

/* Bytes from a program. If they are only the start of something, they may end inside a character. */
struct label_text {
    struct bytes bytes;
    bool is_cut;
};

/* Adds an application's label, unless the set has that key or is full. */
void label_set_add(struct label_set *set, struct label_text key, struct label_text value);

/* Adds RUNTIME_THREAD_KEY, unless the set has that key or the name is empty. */
void label_set_add_thread_name(struct label_set *set, struct label_text name);
