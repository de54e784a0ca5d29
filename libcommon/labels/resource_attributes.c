#include "labels/resource_attributes.h"

#include "base/percent.h"

void resource_attributes_add(struct label_set *set, const char *key, const char *value)
{
    if (value && *value && !label_set_find(set, key))
        label_set_add_builtin(set, key, (struct bytes){(const uint8_t *)value, strlen(value)});
}

struct error *resource_attributes_parse(struct label_set *set, const char *service, const char *list)
{
    AUTO_FREE char *copy = strdup(list ?: "");

    TRY_ALLOC(copy);
    resource_attributes_add(set, SERVICE_NAME_KEY, service);
    /* From the end, since of two pairs with one key the last counts. */
    for (char *comma = copy; comma;) {
        comma = strrchr(copy, ',');

        char *rest = comma ? comma + 1 : copy;
        if (comma)
            *comma = '\0';
        if (!rest[strspn(rest, " \t")])
            continue;

        const char *key = percent_decode(strsep(&rest, "=")), *value = rest ? percent_decode(rest) : NULL;
        if (!key || !*key || !value)
            return error_new("OTEL_RESOURCE_ATTRIBUTES is malformed; write key=value,key=value, with %%2C "
                             "for a comma and %%25 for a percent sign");
        resource_attributes_add(set, key, value);
    }
    TRY_ALLOC(!set->pairs.failed);
    return NULL;
}

struct error *resource_attributes_of_tool(struct label_set *set)
{
    return resource_attributes_parse(set, getenv("OTEL_SERVICE_NAME"), getenv("OTEL_RESOURCE_ATTRIBUTES"));
}
