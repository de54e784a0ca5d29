#include "process/roots.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "process/procfs.h"

void roots_deinit(struct roots *roots)
{
    VECTOR_FOR_EACH (root, &roots->held)
        close(root->fd);
    free(roots->held.items);
}

/* The mount is part of it: the same directory has other things mounted below it in another namespace. */
static uint64_t identify(int at, const char *path)
{
    struct statx status;

    if (statx(at, path, AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status))
        return 0;
    return hash_word(hash_word(status.stx_mnt_id) ^ status.stx_ino);
}

int roots_hold(struct roots *roots, int proc, uint32_t tid)
{
    AUTO_CLOSE int root = procfs_open_root(proc, tid);
    const uint64_t identity = root < 0 ? 0 : identify(root, "");
    if (!identity || identity == identify(AT_FDCWD, "/"))
        return -1;

    VECTOR_FOR_EACH (held, &roots->held) {
        if (held->identity == identity) {
            held->holders++;
            return held->fd;
        }
    }
    return VECTOR_PUSH(&roots->held, (struct root){identity, root, 1}) ? take_fd(&root) : -1;
}

void roots_release(struct roots *roots, int fd)
{
    VECTOR_FOR_EACH (held, &roots->held) {
        if (held->fd == fd && --held->holders == 0) {
            close(fd);
            *held = roots->held.items[--roots->held.count];
            return;
        }
    }
}
