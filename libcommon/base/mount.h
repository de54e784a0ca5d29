/* Kernel file systems that the host has not mounted. */
#pragma once

/*
 * Mounts a file system of `type` nowhere, and returns a descriptor for its root, or -1 and errno.
 * No other process sees the mount, and it ends with the descriptor however we end.
 */
int mount_detached(const char *type);
