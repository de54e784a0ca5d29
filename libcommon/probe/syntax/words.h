/* Identifiers and keywords inside a string. */
#pragma once

#include <ctype.h>

#include "base/hash.h"
#include "base/text.h"

static inline bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* Whether the first `length` bytes of `word` are one of the comma-separated words in `list`. */
static inline bool word_is_in(const char *list, const char *word, size_t length)
{
    for (size_t item; *list; list += item + (list[item] == ',')) {
        item = strcspn(list, ",");
        if (item == length && !strncmp(list, word, length))
            return true;
    }
    return false;
}

/* Moves `text` past `prefix`, if it starts with that. */
static inline bool skip_prefix(char **text, const char *prefix)
{
    const bool found = has_prefix(*text, prefix);

    *text += found ? strlen(prefix) : 0;
    return found;
}

static inline uint64_t hash_name(const char *name)
{
    return hash_bytes(name, strlen(name));
}
