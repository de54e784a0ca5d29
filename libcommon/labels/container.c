#include "labels/container.h"

#include <string.h>

/* A name is the id alone; or "docker-ID.scope", "cri-containerd-ID.scope", "crio-ID",
 * "x.slice:cri-containerd:ID"... */
static const char *id_in_name(const char *name, size_t length)
{
    static const char scope[] = ".scope";

    if (length >= strlen(scope) && !memcmp(name + length - strlen(scope), scope, strlen(scope)))
        length -= strlen(scope);
    if (length < CONTAINER_ID_SIZE)
        return NULL;

    const char *id = name + length - CONTAINER_ID_SIZE;
    if (strspn(id, "0123456789abcdef") != CONTAINER_ID_SIZE || (id > name && !strchr("-:", id[-1])))
        return NULL;
    /* conmon watches a container from outside. */
    return memmem(name, length, "conmon", strlen("conmon")) ? NULL : id;
}

struct bytes container_id_in(const char *cgroup)
{
    const char *found = NULL;

    for (const char *name = cgroup; *name;) {
        const size_t length = strcspn(name, "/");

        found = id_in_name(name, length) ?: found;
        name += length + (name[length] == '/');
    }
    return (struct bytes){(const uint8_t *)found, found ? CONTAINER_ID_SIZE : 0};
}
