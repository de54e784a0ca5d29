/* Says what to probe instead, when a file has no function or USDT probe of the name given. */
#pragma once

#include "probe/sites/user_files.h"

/* `files`, of which there is at least one, are those that were searched. */
NEW_ERROR struct error *user_advice(struct locator *locator, const struct probe_spec *spec,
                                    const struct user_file_list *files);
