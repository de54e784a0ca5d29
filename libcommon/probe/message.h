/* Fills in a probe's format with an event's values. */
#pragma once

#include "base/reader.h"
#include "base/text.h"
#include "bpf/abi/bytecode.h"
#include "probe/syntax/probe.h"

struct message_input {
    const struct vm_output *output;
    struct bytes strings; /* a slot for each %s in order */
    size_t string_slot_size;

    /* Appends, escaped, the name of the code at `address`: for %K, or for %U if `is_user`. */
    void (*name_address)(void *context, uint64_t address, bool is_user, struct text *text);
    /* Tries again to read a string that BPF could not. Leaves it NUL-terminated in `buffer`. */
    bool (*reread_string)(void *context, uint64_t address, char *buffer, size_t size);
    void *context;
};

/* An event's values one by one, for programs to read. */
struct message_values {
    struct message_value {
        enum {
            VALUE_MISSING,
            VALUE_INTEGER,
            VALUE_STRING,
        } kind;
        bool is_negative;
        uint64_t magnitude;
        size_t string; /* where it starts in `strings` */
    } items[VM_MAX_VALUES];
    size_t count;
    struct text strings; /* each with its NUL; those of %s and %c are not escaped */
};

/*
 * Appends the message, which is safe to print. A value that could not be had reads "<null pointer>" or the
 * like, and a fault in the predicate is the whole message: "<null pointer in the predicate>". Returns whether
 * there was any fault. Replaces what `values` held.
 */
bool message_format(const struct probe *probe, const struct message_input *input, struct text *text,
                    struct message_values *values);

/* Whether the format has this conversion: 's', 'K' or 'U'. */
bool message_has_conversion(const struct probe *probe, char conversion);
