/* What tells one build of a program from another. */
#pragma once

#include "elf/module.h"

enum {
    GO_BUILD_ID_SIZE = 128, /* they are 83 characters long */
    CONTENT_HASH_SIZE = 16,
};

struct identity {
    struct build_id gnu;
    char go[GO_BUILD_ID_SIZE]; /* "" if there is none. Has slashes, so it is no file name */
    bool has_hash;             /* only if no id tells the file from others. Stripping changes it */
    uint8_t hash[CONTENT_HASH_SIZE];
};

/* The note in which a file of extracted symbols keeps the hash of its original. */
#define OWN_NOTE_OWNER "wholestack"
enum {
    NOTE_GO_BUILD_ID = 4,
    NOTE_ORIGINAL_HASH = 1,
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

/* The hash, even of a file that has an id. */
bool object_content_hash(const struct object *object, uint8_t hash[CONTENT_HASH_SIZE]);

/* Returns the id that a file is looked up by, as one word: "5c1f...", "go:..." or "hash:..."; or "". */
struct identity_text identity_key(const struct identity *identity);

/* Parses the result of identity_key(). */
bool identity_from_key(struct bytes key, struct identity *identity);

/* Returns that key in the form of a GNU build id, for the paths of a store and of debuginfod. */
struct build_id identity_store_id(const struct identity *identity);

/* Whether `id` is the file's GNU build id, or its identity_store_id(). */
bool object_has_id(const struct object *object, const struct build_id *id);
