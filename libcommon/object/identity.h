/* What tells one build of a program from another. */
#pragma once

#include "object/module.h"

enum {
    GO_BUILD_ID_SIZE = 128, /* they are 83 characters long */
    CONTENT_HASH_SIZE = 16,
};

struct identity {
    struct build_id gnu;
    char go[GO_BUILD_ID_SIZE]; /* "" if there is none. Has slashes, so it is no file name */
    bool has_hash;             /* only if the file has neither id. Stripping changes it */
    uint8_t hash[CONTENT_HASH_SIZE];
};

struct identity_text {
    char text[GO_BUILD_ID_SIZE + 16];
};

struct identity object_identity(const struct object *object);

/* For a file that was never opened, only the GNU build id is known. */
struct identity module_identity(const struct module *module);

/* True if they share an id or hash, and differ in none. */
bool identity_matches(const struct identity *a, const struct identity *b);

/* As in "build id 5c1f...". Not yet safe to print. */
struct identity_text identity_format(const struct identity *identity);
