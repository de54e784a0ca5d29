#include "labels/label_set.h"

#include "labels/labels.h"
#include "labels/trace_ids.h"

void label_set_deinit(struct label_set *set)
{
    text_deinit(&set->pairs);
}

void label_set_clear(struct label_set *set)
{
    text_clear(&set->pairs);
    set->own_count = set->late_size = set->errors = 0;
}

void label_set_assign(struct label_set *set, const struct label_set *other)
{
    text_clear(&set->pairs);
    if (other->pairs.chars.count)
        text_append_bytes(&set->pairs, other->pairs.chars.items, other->pairs.chars.count);
    set->own_count = other->own_count;
    set->late_size = other->late_size;
    set->errors = other->errors;
}

void label_set_drop_late(struct label_set *set)
{
    set->pairs.chars.count -= set->late_size;
    set->late_size = 0;
}

bool label_set_next(const struct label_set *set, struct label *label)
{
    const char *start = text_string(&set->pairs);

    label->key = label->value ? label->value + strlen(label->value) + 1 : start;
    if (set->pairs.failed || label->key >= start + set->pairs.chars.count)
        return false;
    label->value = label->key + strlen(label->key) + 1;
    return true;
}

const char *label_set_find(const struct label_set *set, const char *key)
{
    for (struct label label = {0}; label_set_next(set, &label);)
        if (!strcmp(label.key, key))
            return label.value;
    return NULL;
}

void label_set_add_builtin(struct label_set *set, const char *key, struct bytes value)
{
    text_append_bytes(&set->pairs, key, strlen(key) + 1);
    /* Cutting at a NUL would make one value pass for another. */
    for (size_t i = 0, run; i < value.size; i += run + 1) {
        run = strnlen((const char *)value.data + i, value.size - i);
        text_append_bytes(&set->pairs, value.data + i, run);
        text_append(&set->pairs, i + run < value.size ? "\\x00" : "");
    }
    text_append_bytes(&set->pairs, "", 1);
}

/* Truncates to `limit` bytes, without splitting a UTF-8 character. */
static struct bytes truncate_text(struct label_set *set, struct label_text text, size_t limit)
{
    struct bytes bytes = {text.bytes.data, MIN(text.bytes.size, limit)};
    uint32_t code_point;

    if (!text.is_cut && text.bytes.size <= limit)
        return bytes;
    set->errors |= 1U << LABELS_CUT;
    for (size_t back = 1; back <= MIN(bytes.size, 3); back++) {
        const uint8_t *start = bytes.data + bytes.size - back;

        if (*start >= 0xc0 && !utf8_decode(start, back, &code_point))
            bytes.size -= back;
        if ((*start & 0xc0) != 0x80)
            break;
    }
    return bytes;
}

void label_set_add(struct label_set *set, struct label_text key, struct label_text value)
{
    static const char prefix[] = "app.";
    char storage[sizeof(prefix) + MAX_KEY_SIZE] = "app.";
    const char *name = storage + strlen(prefix);
    struct trace_id id;

    /* Some tracers count a string's NUL in its length. */
    if (key.bytes.size && memchr(key.bytes.data, '\0', key.bytes.size))
        key = (struct label_text){{key.bytes.data, strlen((const char *)key.bytes.data)}, false};

    const struct bytes key_bytes = truncate_text(set, key, MAX_KEY_SIZE);
    if (!key_bytes.size)
        return;
    memcpy(storage + strlen(prefix), key_bytes.data, key_bytes.size);

    const enum id_kind kind = id_kind_of(name);
    const bool is_id = kind && id_from_label(name, value.bytes, &id);
    name = kind ? id_key(kind) : label_is_builtin(name) ? storage : name;
    if (label_set_find(set, name) || (is_id && !id_is_set(&id)))
        return;
    if (set->own_count == MAX_LABELS) {
        set->errors |= 1U << LABELS_CUT;
        return;
    }
    if (!value.is_cut && value.bytes.size && !value.bytes.data[value.bytes.size - 1])
        value.bytes.size--;
    set->own_count++;
    label_set_add_builtin(set, name,
                          is_id ? (struct bytes){(const uint8_t *)id.hex, strlen(id.hex)}
                                : truncate_text(set, value, MAX_VALUE_SIZE));
}

void label_set_add_thread_name(struct label_set *set, struct label_text name)
{
    if (name.bytes.size && !label_set_find(set, RUNTIME_THREAD_KEY))
        label_set_add_builtin(set, RUNTIME_THREAD_KEY, truncate_text(set, name, MAX_THREAD_NAME));
}
