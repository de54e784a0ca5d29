/*
 * Finds the root of a greenlet's stack, as under gevent and eventlet.
 *
 * Greenlets take turns on their thread's stack, each from the depth at which it began. What lies above that
 * is left over from whoever ran last, though the unwind data leads there as if to callers.
 */
#pragma once

#include "elf/object.h"

/* Whether the file is greenlet's extension module, and that ELF address follows its call of the function that
 * a greenlet runs. */
bool starts_greenlet(const char *file_name, const struct object *file, uint64_t return_address);
