#include "labels/trailer.h"

#include <string.h>

#include "base/cleanup.h"
#include "bpf/abi/sections.h"
#include "labels/trace_ids.h"

enum {
    TRACE_ID_SIZE = 16,
    SPAN_ID_SIZE = 8,
};

struct decoding {
    struct reader reader;
    const struct trailer_callbacks *callbacks;
    struct label_set *set;
    uint64_t info_id;
    struct bytes cgroups[MAX_CGROUP_DEPTH]; /* from the innermost out */
    size_t cgroup_count;
    /* Of two labels with one key the first counts, even if its value is lost. */
    struct {
        uint8_t bytes[MAX_KEY_SIZE];
        size_t size;
    } lost_keys[MAX_RAW_LABELS];
    size_t lost_count;
};

struct contents {
    enum chunk_kind kind;
    uint16_t flags;
    struct label_text text;
    bool is_known;
    char reread[MAX_VALUE_SIZE + 1];
};

static bool next_chunk(struct decoding *decoding, struct contents *contents)
{
    struct reader *reader = &decoding->reader;
    struct chunk chunk;

    reader_copy(reader, &chunk, sizeof(chunk));
    contents->kind = chunk.kind;
    contents->flags = chunk.flags;
    contents->text.is_cut = chunk.flags & CHUNK_CUT;
    contents->is_known = true;
    if (chunk.flags & CHUNK_UNREAD) {
        const uint64_t address = reader_u64(reader);

        contents->is_known =
            chunk.size <= MAX_VALUE_SIZE &&
            decoding->callbacks->reread(decoding->callbacks->context, address, contents->reread, chunk.size);
        contents->text.bytes =
            (struct bytes){(const uint8_t *)contents->reread, contents->is_known ? chunk.size : 0};
    } else {
        contents->text.bytes = reader_take(reader, chunk.size);
        reader_align(reader, sizeof(uint64_t));
    }
    if (!contents->is_known)
        decoding->set->errors |= 1U << LABELS_UNREADABLE;
    return !reader->failed;
}

static struct label_text literal(const char *string)
{
    return (struct label_text){.bytes = {(const uint8_t *)string, strlen(string)}};
}

static bool is_lost(const struct decoding *decoding, struct bytes key)
{
    for (size_t i = 0; i < decoding->lost_count; i++)
        if (decoding->lost_keys[i].size == key.size &&
            !memcmp(decoding->lost_keys[i].bytes, key.data, key.size))
            return true;
    return false;
}

static void note_lost(struct decoding *decoding, struct bytes key)
{
    if (decoding->lost_count == MAX_RAW_LABELS || key.size > MAX_KEY_SIZE)
        return;
    memcpy(decoding->lost_keys[decoding->lost_count].bytes, key.data, key.size);
    decoding->lost_keys[decoding->lost_count++].size = key.size;
}

static void add_pair(struct decoding *decoding, const struct contents *key)
{
    struct contents value;

    if (!next_chunk(decoding, &value) || value.kind != CHUNK_VALUE || !key->text.bytes.size ||
        is_lost(decoding, key->text.bytes))
        return;
    if (value.is_known)
        label_set_add(decoding->set, key->text, value.text);
    else
        note_lost(decoding, key->text.bytes);
}

static void add_otel_ids(struct decoding *decoding, struct bytes ids)
{
    struct reader reader = reader_at(ids, 0);
    const struct trace_id trace = id_from_binary(reader_take(&reader, TRACE_ID_SIZE));
    const struct trace_id span = id_from_binary(reader_take(&reader, SPAN_ID_SIZE));

    if (reader.failed)
        return;
    label_set_add(decoding->set, literal(id_key(TRACE_ID)), literal(trace.hex));
    label_set_add(decoding->set, literal(id_key(SPAN_ID)), literal(span.hex));
}

/* Of two attributes with one key the last counts. A truncated entry ends the list. */
static void add_otel_attributes(struct decoding *decoding, struct label_text attributes)
{
    struct reader reader = reader_at(attributes.bytes, 0);
    struct bytes values[UINT8_MAX + 1] = {0};

    decoding->set->errors |= (uint32_t)attributes.is_cut << LABELS_CUT;
    while (reader_left(&reader)) {
        const uint8_t index = reader_u8(&reader);
        const struct bytes value = reader_take(&reader, reader_u8(&reader));

        if (!reader.failed)
            values[index] = value;
    }
    for (size_t index = 0; index < ARRAY_SIZE(values); index++) {
        if (!values[index].data)
            continue;

        const struct bytes key =
            decoding->callbacks->otel_key(decoding->callbacks->context, decoding->info_id, (uint8_t)index);
        if (key.data)
            label_set_add(decoding->set, (struct label_text){.bytes = key},
                          (struct label_text){.bytes = values[index]});
        else
            decoding->set->errors |= 1U << LABELS_UNREADABLE;
    }
}

static bool is_ascii(struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        if (!bytes.data[i] || bytes.data[i] >= 0x80)
            return false;
    return true;
}

void chunk_decode_text(uint16_t flags, struct bytes bytes, struct text *text)
{
    const size_t width = flags & CHUNK_FOUR_BYTES ? 4 : flags & CHUNK_TWO_BYTES ? 2 : 1;

    text_clear(text);
    if (width == 1 && (flags & CHUNK_UTF8 || is_ascii(bytes))) {
        text_append_bytes(text, bytes.data, bytes.size);
        return;
    }
    for (struct reader reader = reader_at(bytes, 0); reader_left(&reader) >= width;) {
        const uint32_t code_point = (uint32_t)reader_unsigned(&reader, width);

        /* These surrogates stand for bytes that were not UTF-8, as in a path. */
        if (flags & CHUNK_UTF8 || (code_point >= 0xdc80 && code_point <= 0xdcff))
            text_append_bytes(text, &(uint8_t){(uint8_t)code_point}, 1);
        else
            text_append_code_point(text, code_point);
    }
}

static void add_thread_name(const struct decoding *decoding, const struct contents *chunk)
{
    SCOPED(text) struct text name = {0};

    chunk_decode_text(chunk->flags, chunk->text.bytes, &name);
    label_set_add_thread_name(decoding->set, (struct label_text){text_bytes(&name), chunk->text.is_cut});
    decoding->set->pairs.failed |= name.failed;
}

/* A name is the id alone; or "docker-ID.scope", "cri-containerd-ID.scope", "crio-ID",
 * "x.slice:cri-containerd:ID"... */
static const char *id_in_name(const char *name, size_t length)
{
    static const char scope[] = ".scope";

    if (length >= strlen(scope) && !memcmp(name + length - strlen(scope), scope, strlen(scope)))
        length -= strlen(scope);
    if (length < CONTAINER_ID_SIZE)
        return NULL;

    const char *id = name + length - CONTAINER_ID_SIZE;
    if (strspn(id, "0123456789abcdef") != CONTAINER_ID_SIZE || (id > name && !strchr("-:", id[-1])))
        return NULL;
    /* conmon watches a container from outside. */
    return memmem(name, length, "conmon", strlen("conmon")) ? NULL : id;
}

struct bytes container_id_in(const char *cgroup)
{
    const char *found = NULL;

    for (const char *name = cgroup; *name;) {
        const size_t length = strcspn(name, "/");

        found = id_in_name(name, length) ?: found;
        name += length + (name[length] == '/');
    }
    return (struct bytes){(const uint8_t *)found, found ? CONTAINER_ID_SIZE : 0};
}

static void add_cgroup(const struct decoding *decoding)
{
    SCOPED(text) struct text path = {0};

    for (size_t i = decoding->cgroup_count; i-- > 0;)
        text_printf(&path, "/%.*s", (int)decoding->cgroups[i].size, (const char *)decoding->cgroups[i].data);
    label_set_add_builtin(decoding->set, "cgroup",
                          literal(decoding->cgroup_count ? text_string(&path) : "/").bytes);

    const struct bytes id = container_id_in(text_string(&path));
    if (id.size)
        label_set_add_builtin(decoding->set, "container", id);
}

bool trailer_decode(struct bytes trailer, bool has_cgroup, const struct trailer_callbacks *callbacks,
                    struct label_set *set)
{
    struct decoding decoding = {.reader = reader_at(trailer, 0), .callbacks = callbacks, .set = set};

    for (struct contents chunk; reader_left(&decoding.reader) && next_chunk(&decoding, &chunk);) {
        struct reader contents = reader_at(chunk.text.bytes, 0);

        switch (chunk.kind) {
        case CHUNK_LOCATED:
            decoding.info_id = reader_u64(&contents);
            break;
        case CHUNK_KEY:
            add_pair(&decoding, &chunk);
            break;
        case CHUNK_OTEL_IDS:
            add_otel_ids(&decoding, chunk.text.bytes);
            break;
        case CHUNK_OTEL_ATTRIBUTES:
            add_otel_attributes(&decoding, chunk.text);
            break;
        case CHUNK_CGROUP:
            if (decoding.cgroup_count < MAX_CGROUP_DEPTH &&
                !(chunk.text.bytes.data == (const uint8_t *)chunk.reread))
                decoding.cgroups[decoding.cgroup_count++] = chunk.text.bytes;
            break;
        case CHUNK_THREAD_NAME:
            add_thread_name(&decoding, &chunk);
            break;
        case CHUNK_MORE:
            set->errors |= 1U << LABELS_CUT;
            break;
        default:
            set->errors |= 1U << LABELS_UNREADABLE;
        }
    }
    if (has_cgroup)
        add_cgroup(&decoding);
    return decoding.info_id;
}
