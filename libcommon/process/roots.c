#include "process/roots.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/hash.h"

void roots_deinit(struct roots *roots)
{
    MAP_FOR_EACH (slot, &roots->by_identity)
        close_if_open(slot->value);
    map_deinit_with_values(&roots->by_identity);
}

/* The mount is part of it: the same folder has other things mounted below it in another namespace. */
static uint64_t identify(int at, const char *path)
{
    struct statx status;

    if (statx(at, path, AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status))
        return 0;
    return hash_word(hash_word(status.stx_mnt_id) ^ status.stx_ino);
}

int roots_hold(struct roots *roots, int proc, uint32_t tid)
{
    char link[32];

    snprintf(link, sizeof(link), "%u/root", tid);
    AUTO_CLOSE int root = openat(proc, link, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const uint64_t identity = root < 0 ? 0 : identify(root, "");
    if (!identity || identity == identify(AT_FDCWD, "/"))
        return -1;

    int *held = map_get(&roots->by_identity, identity);
    if (held)
        return *held;
    held = malloc(sizeof(*held));
    if (!held || !map_put(&roots->by_identity, identity, held)) {
        free(held);
        return -1;
    }
    return *held = take_fd(&root);
}
