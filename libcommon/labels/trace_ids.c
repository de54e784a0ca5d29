#include "labels/trace_ids.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

static size_t digits_of(enum id_kind kind)
{
    return kind == TRACE_ID ? 32 : 16;
}

enum id_kind id_kind_of(const char *key)
{
    const enum id_kind kind = !strncasecmp(key, "trace", 5)  ? TRACE_ID
                              : !strncasecmp(key, "span", 4) ? SPAN_ID
                                                             : NO_ID;
    const char *rest = key + (kind == TRACE_ID ? 5 : kind == SPAN_ID ? 4 : 0);

    return !strcasecmp(rest + (*rest && strchr(" _-.", *rest)), "id") ? kind : NO_ID;
}

const char *id_key(enum id_kind kind)
{
    return kind == TRACE_ID ? "trace_id" : "span_id";
}

struct trace_id id_from_binary(struct bytes bytes)
{
    struct trace_id id = {""};

    for (size_t i = 0; i < MIN(bytes.size, sizeof(id.hex) / 2); i++)
        snprintf(id.hex + 2 * i, 3, "%02x", bytes.data[i]);
    return id;
}

bool id_is_set(const struct trace_id *id)
{
    return id->hex[strspn(id->hex, "0")];
}

/* Older tracers have 64-bit trace ids, which W3C pads on the left. */
static bool from_hex(enum id_kind kind, const char *text, size_t length, struct trace_id *id)
{
    const size_t digits = digits_of(kind);

    if ((length != digits && length != 16) || strspn(text, HEX_DIGITS) < length)
        return false;
    *id = (struct trace_id){""};
    memset(id->hex, '0', digits);
    for (size_t i = 0; i < length; i++)
        id->hex[digits - length + i] = (char)tolower((unsigned char)text[i]);
    return true;
}

static bool from_decimal(enum id_kind kind, const char *text, struct trace_id *id)
{
    if (!*text || text[strspn(text, DIGITS)] || (text[0] == '0' && text[1]))
        return false;
    errno = 0;
    snprintf(id->hex, sizeof(id->hex), "%0*" PRIx64, (int)digits_of(kind),
             (uint64_t)strtoull(text, NULL, 10));
    return !errno;
}

static bool is_text(struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        if (!isprint(bytes.data[i]) && (bytes.data[i] || i + 1 < bytes.size))
            return false;
    return true;
}

bool id_from_label(const char *key, struct bytes value, struct trace_id *id)
{
    const enum id_kind kind = id_kind_of(key);
    char text[40] = "";

    if (!is_text(value)) {
        *id = id_from_binary(value);
        return 2 * value.size == digits_of(kind);
    }
    if (!value.size || value.size >= sizeof(text))
        return false;
    memcpy(text, value.data, value.size);
    /* Sixteen digits could be either. Datadog's tracers write decimal, and never use an underscore in the
     * key. */
    if (strchr(key, '_'))
        return from_hex(kind, text, strlen(text), id) || from_decimal(kind, text, id);
    return from_decimal(kind, text, id) || from_hex(kind, text, strlen(text), id);
}

bool id_from_user(enum id_kind kind, const char *text, struct trace_id *id)
{
    /* version-trace-span-flags */
    enum {
        TRACE_AT = 3,
        SPAN_AT = 36,
        FLAGS_AT = 53
    };

    if (strlen(text) > FLAGS_AT && text[TRACE_AT - 1] == '-' && text[SPAN_AT - 1] == '-' &&
        text[FLAGS_AT - 1] == '-')
        return from_hex(kind, text + (kind == TRACE_ID ? TRACE_AT : SPAN_AT), digits_of(kind), id);
    if (!strncmp(text, "0x", 2))
        return from_hex(kind, text + 2, strlen(text + 2), id);
    return from_hex(kind, text, strlen(text), id) || from_decimal(kind, text, id);
}
