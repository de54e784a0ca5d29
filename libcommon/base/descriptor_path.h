/* A name for one of our open files, which may have no other: it may be deleted, or in a container. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

struct descriptor_path {
    char text[32];
};

static inline struct descriptor_path descriptor_path(int fd)
{
    struct descriptor_path path;

    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

/* They need /proc. The tracing tools insist on that, but the others also run in a bare chroot. */
static inline bool has_descriptor_paths(void)
{
    return !access("/proc/self/fd", F_OK);
}
