/* Finds a container's id in the path of its cgroup. */
#pragma once

#include "base/reader.h"

enum {
    CONTAINER_ID_SIZE = 64,
};

/* Knows the paths of Docker, containerd, CRI-O and Podman, under systemd or not.
 * Returns the innermost id, or none. */
struct bytes container_id_in(const char *cgroup);
