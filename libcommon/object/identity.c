#include "object/identity.h"

#include <endian.h>
#include <sha2.h>
#include <stdio.h>

#include "base/file.h"

#define NT_GO_BUILD_ID 4

/*
 * OpenTelemetry's "htlhash", which symbol stores know: SHA-256 over the first and last 4096 bytes and the
 * big-endian length, cut to 16 bytes.
 */
static bool hash_contents(const struct object *object, uint8_t hash[CONTENT_HASH_SIZE])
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
    const struct bytes go = object_note(object, "Go", NT_GO_BUILD_ID);

    if (go.size)
        memcpy(identity.go, go.data, MIN(go.size, sizeof(identity.go) - 1));
    if (!strcmp(identity.go, "redacted")) /* what Bazel gives every program */
        identity.go[0] = '\0';
    identity.has_hash = !identity.gnu.size && !identity.go[0] && hash_contents(object, identity.hash);
    return identity;
}

struct identity module_identity(const struct module *module)
{
    return module->object ? object_identity(module->object) : (struct identity){.gnu = module->build_id};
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
