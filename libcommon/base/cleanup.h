/*
 * Cleanup bound to scope.
 *
 *     AUTO(object) struct object *object = NULL;    object_free() runs on every way out,
 *     *result = TAKE(object);                       unless ownership was handed on.
 */
#pragma once

#include <stdlib.h>
#include <unistd.h>

/* Lets a pointer to `struct type` be declared AUTO(type). Needs type_free(), which accepts NULL. */
#define DEFINE_AUTO(type)                                    \
    static inline void type##_release(struct type **pointer) \
    {                                                        \
        type##_free(*pointer);                               \
    }

#define AUTO(type) __attribute__((cleanup(type##_release)))
/* For a structure held by value, which has a type_deinit(). */
#define SCOPED(type) __attribute__((cleanup(type##_deinit)))
#define AUTO_FREE __attribute__((cleanup(free_pointee)))
#define AUTO_CLOSE __attribute__((cleanup(close_if_open)))

#define TAKE(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

static inline int take_fd(int *fd)
{
    const int taken = *fd;

    *fd = -1;
    return taken;
}

static inline void free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_if_open(int *fd)
{
    if (*fd >= 0)
        close(take_fd(fd));
}
