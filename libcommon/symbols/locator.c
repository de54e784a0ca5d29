#include "symbols/locator.h"

#include <stdio.h>

#include "base/map.h"

struct located {
    struct object *debug_file;
};

struct locator {
    struct map by_module;
};

struct error *locator_new(struct locator **result)
{
    TRY_ALLOC(*result = calloc(1, sizeof(**result)));
    return NULL;
}

void locator_free(struct locator *locator)
{
    if (!locator)
        return;
    MAP_FOR_EACH (slot, &locator->by_module)
        object_free(((struct located *)slot->value)->debug_file);
    map_deinit_with_values(&locator->by_module);
    free(locator);
}

struct object *locator_program(struct locator *locator, const struct module *module)
{
    (void)locator;
    return module->object;
}

static struct object *open_by_build_id(const struct build_id *id)
{
    const struct build_id_text text = build_id_format(id);
    AUTO(object) struct object *object = NULL;
    char path[128];

    snprintf(path, sizeof(path), "/usr/lib/debug/.build-id/%.2s/%s.debug", text.hex, text.hex + 2);
    error_free(object_open(path, &object));
    return object && build_id_matches(&object->build_id, id) ? TAKE(object) : NULL;
}

struct object *locator_debug_file(struct locator *locator, const struct module *module)
{
    struct located *located = map_get(&locator->by_module, (uintptr_t)module);
    if (located)
        return located->debug_file;

    located = malloc(sizeof(*located));
    if (!located || !map_put(&locator->by_module, (uintptr_t)module, located)) {
        free(located);
        return NULL;
    }
    return located->debug_file = module->build_id.size ? open_by_build_id(&module->build_id) : NULL;
}
