/* A site where a probe goes, and how it is attached there. */
#pragma once

#include "probe/sites/user_sites.h"
#include "probe/types/scope.h"

enum attachment_kind {
    ATTACH_UPROBE,
    ATTACH_KPROBE,
    ATTACH_FENTRY,
    ATTACH_TRACEPOINT,
};

struct attachment {
    const struct probe *probe;
    enum attachment_kind kind;
    bool is_return;
    bool is_optional; /* a pattern matched it, so the kernel's refusal is no error */

    const char *group; /* a tracepoint's category, or a USDT provider; else NULL */
    const char *name;
    uint64_t offset;     /* into a kernel function */
    const char *syscall; /* its bare name, if this is a system call; else NULL */
    uint32_t tracepoint_id;
    uint32_t entry_tracepoint_id; /* of a system call, whose return has a tracepoint of its own */
    struct user_site user;
};

NAMED_VECTOR(attachments, struct attachment);
