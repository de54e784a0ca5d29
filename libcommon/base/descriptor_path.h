/* A name for one of our open files, which may have no other: it may be deleted, or in a container. */
#pragma once

#include <stdio.h>

struct descriptor_path {
    char text[32];
};

static inline struct descriptor_path descriptor_path(int fd)
{
    struct descriptor_path path;

    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}
