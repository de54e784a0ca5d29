/* Gives trace and span ids one key and one spelling, lower-case W3C hex, whichever tracer set them. */
#pragma once

#include "base/reader.h"

enum id_kind {
    NO_ID,
    TRACE_ID,
    SPAN_ID,
};

struct trace_id {
    char hex[33];
};

/* Knows "TraceId", "trace_id", "trace id" and the like. */
enum id_kind id_kind_of(const char *key);

/* Returns "trace_id" or "span_id". */
const char *id_key(enum id_kind kind);

/* Reads the value that a program has under `key`, in hex, decimal or binary. False if it is no id. */
bool id_from_label(const char *key, struct bytes value, struct trace_id *id);

/* Reads what a user typed: hex with or without "0x", decimal, or a whole traceparent value. */
bool id_from_user(enum id_kind kind, const char *text, struct trace_id *id);

struct trace_id id_from_binary(struct bytes bytes);

/* An id of all zeros stands for none. */
bool id_is_set(const struct trace_id *id);
