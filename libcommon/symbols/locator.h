/* Finds the files that hold a module's code and its symbols. They are matched by build id, never by name. */
#pragma once

#include "object/module.h"

struct locator;

struct error *locator_new(struct locator **result);
void locator_free(struct locator *locator);
DEFINE_AUTO(locator)

/* Returns the file with the module's code, or NULL. */
struct object *locator_program(struct locator *locator, const struct module *module);

/* Returns the module's separate debug file, or NULL. */
struct object *locator_debug_file(struct locator *locator, const struct module *module);
