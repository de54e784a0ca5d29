#include "symbols/source.h"

static void *open_source(struct locator *locator, const struct module *module)
{
    (void)locator;
    (void)module;
    return NULL;
}

const struct symbol_source minidebug_source = {.open = open_source};
