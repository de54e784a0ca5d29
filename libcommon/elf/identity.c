#include "elf/identity.h"

#include <endian.h>
#include <sha2.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"

#define GO_PREFIX "go:"
#define HASH_PREFIX "hash:"
#define GO_ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_/."

/*
 * OpenTelemetry's "htlhash", which symbol stores know: SHA-256 over the first and last 4096 bytes and the
 * big-endian length, cut to 16 bytes.
 */
bool object_content_hash(const struct object *object, uint8_t hash[CONTENT_HASH_SIZE])
{
    const uint64_t length = (uint64_t)object->status.st_size, big_endian_length = htobe64(length);
    uint8_t head[4096], tail[sizeof(head)], digest[SHA256_DIGEST_LENGTH];
    const size_t size = MIN(length, sizeof(head));
    SHA2_CTX sha;

    if (!file_read_at(object->fd, head, size, 0) || !file_read_at(object->fd, tail, size, length - size))
        return false;
    SHA256Init(&sha);
    SHA256Update(&sha, head, size);
    SHA256Update(&sha, tail, size);
    SHA256Update(&sha, (const uint8_t *)&big_endian_length, sizeof(big_endian_length));
    SHA256Final(digest, &sha);
    memcpy(hash, digest, CONTENT_HASH_SIZE);
    return object_is_intact(object);
}

struct identity object_identity(const struct object *object)
{
    struct identity identity = {.gnu = object->build_id};
    const struct bytes go = object_note(object, "Go", NOTE_GO_BUILD_ID);

    if (go.size)
        memcpy(identity.go, go.data, MIN(go.size, sizeof(identity.go) - 1));

    /* Bazel gives every program this one, and Go derives the GNU id from it. */
    const bool is_redacted = !strcmp(identity.go, "redacted");
    if (is_redacted || identity.go[strspn(identity.go, GO_ID_CHARACTERS)])
        identity.go[0] = '\0';
    if (!is_redacted && (identity.gnu.size || identity.go[0]))
        return identity;

    const struct bytes original = object_note(object, OWN_NOTE_OWNER, NOTE_ORIGINAL_HASH);
    identity.has_hash = original.size == CONTENT_HASH_SIZE || object_content_hash(object, identity.hash);
    if (original.size == CONTENT_HASH_SIZE)
        memcpy(identity.hash, original.data, CONTENT_HASH_SIZE);
    return identity;
}

struct identity module_identity(const struct module *module)
{
    if (module->object)
        return object_identity(module->object);
    return module->identity ? *module->identity : (struct identity){.gnu = module->build_id};
}

bool identity_matches(const struct identity *a, const struct identity *b)
{
    const bool both_gnu = a->gnu.size && b->gnu.size, both_go = a->go[0] && b->go[0];

    if (both_gnu || both_go)
        return (!both_gnu || build_id_matches(&a->gnu, &b->gnu)) && (!both_go || !strcmp(a->go, b->go));
    return a->has_hash && b->has_hash && !memcmp(a->hash, b->hash, sizeof(a->hash));
}

struct identity_text identity_format(const struct identity *identity)
{
    const struct build_id hash = build_id_from_bytes((struct bytes){identity->hash, sizeof(identity->hash)});
    struct identity_text result = {"no build id"};

    if (identity->gnu.size)
        snprintf(result.text, sizeof(result.text), "build id %s", build_id_format(&identity->gnu).hex);
    else if (identity->go[0])
        snprintf(result.text, sizeof(result.text), "Go build id %s", identity->go);
    else if (identity->has_hash)
        snprintf(result.text, sizeof(result.text), "no build id, hash %s", build_id_format(&hash).hex);
    return result;
}

struct identity_text identity_key(const struct identity *identity)
{
    struct identity_text key = {""};

    if (!identity->has_hash && !identity->gnu.size && identity->go[0]) {
        snprintf(key.text, sizeof(key.text), GO_PREFIX "%s", identity->go);
    } else {
        const struct build_id id = identity_store_id(identity);

        snprintf(key.text, sizeof(key.text), "%s%s", identity->has_hash ? HASH_PREFIX : "",
                 build_id_format(&id).hex);
    }
    return key;
}

static bool from_hex(const char *text, uint8_t *bytes, size_t max_size, uint32_t *size)
{
    const size_t length = strlen(text);

    if (!length || length % 2 || length / 2 > max_size || text[strspn(text, "0123456789abcdefABCDEF")])
        return false;
    for (*size = 0; *size < length / 2; ++*size, text += 2)
        bytes[*size] = (uint8_t)strtoul((const char[]){text[0], text[1], '\0'}, NULL, 16);
    return true;
}

bool identity_from_key(struct bytes key, struct identity *identity)
{
    char text[sizeof(GO_PREFIX) + GO_BUILD_ID_SIZE - 1] = "";
    uint32_t size;

    *identity = (struct identity){0};
    if (!key.size || key.size >= sizeof(text))
        return false;
    memcpy(text, key.data, key.size);
    if (has_prefix(text, GO_PREFIX)) {
        memcpy(identity->go, text + strlen(GO_PREFIX), sizeof(identity->go));
        return identity->go[0] && !identity->go[strspn(identity->go, GO_ID_CHARACTERS)];
    }
    identity->has_hash = has_prefix(text, HASH_PREFIX);
    if (identity->has_hash)
        return from_hex(text + strlen(HASH_PREFIX), identity->hash, CONTENT_HASH_SIZE, &size) &&
               size == CONTENT_HASH_SIZE;
    return from_hex(text, identity->gnu.bytes, BUILD_ID_MAX_SIZE, &identity->gnu.size);
}

struct build_id identity_store_id(const struct identity *identity)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX sha;

    if (identity->has_hash)
        return build_id_from_bytes((struct bytes){identity->hash, sizeof(identity->hash)});
    if (identity->gnu.size || !identity->go[0])
        return identity->gnu;
    SHA256Init(&sha);
    SHA256Update(&sha, (const uint8_t *)identity->go, strlen(identity->go));
    SHA256Final(digest, &sha);
    return build_id_from_bytes((struct bytes){digest, BUILD_ID_MAX_SIZE});
}

bool object_has_id(const struct object *object, const struct build_id *id)
{
    const struct identity identity = object_identity(object);
    const struct build_id own = identity_store_id(&identity);

    return build_id_matches(&object->build_id, id) || build_id_matches(&own, id);
}
