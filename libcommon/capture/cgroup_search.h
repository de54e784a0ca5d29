/*
 * Finds the cgroup of a systemd unit or of a container by the name of its directory, so that no daemon has to
 * answer. Version 2 is searched first, and then each hierarchy of version 1.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* A `name` with no unit's ending is a service's. The system's own unit goes before a user's. */
struct error *cgroup_of_unit(const char *name, struct text *path);

/* `prefix` starts the container's id. */
struct error *cgroup_of_container(const char *prefix, struct text *path);
