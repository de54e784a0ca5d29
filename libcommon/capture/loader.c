#include "capture/loader.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "capture/btf_excerpt.h"
#include "capture/privileges.h"

struct error *loader_check_host(void)
{
    TRY(privileges_check_tracing());
    if (access("/sys/kernel/btf/vmlinux", R_OK))
        return error_new("the kernel's type information (BTF) is not at /sys/kernel/btf/vmlinux; "
                         "mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y");
    return NULL;
}

/* Distributions backport features, so they are tried, and the version is only for the message. */
static const char *missing_feature(void)
{
    if (libbpf_probe_bpf_map_type(BPF_MAP_TYPE_RINGBUF, NULL) != 1)
        return "BPF ring buffers";
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_task_pt_regs, NULL) != 1)
        return "bpf_task_pt_regs";
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_loop, NULL) != 1)
        return "bpf_loop";
    return NULL;
}

/* These two helpers came together, and lockdown hides the second. */
static bool may_not_read_kernel(void)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_probe_read_user, NULL) == 1 &&
           libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_probe_read_kernel, NULL) == 0;
}

struct error *loading_init(struct loading *loading)
{
    *loading = (struct loading){
        .options = {.sz = sizeof(loading->options), .btf_custom_path = loading->path.text},
        .types = memfd_create("types", MFD_CLOEXEC),
    };
    loading->path = descriptor_path(loading->types);
    return loading->types < 0 ? error_errno(errno, "cannot make a file in memory") : NULL;
}

void loading_deinit(struct loading *loading)
{
    close_if_open(&loading->types);
}

struct error *loader_load(const struct loading *loading, struct bpf_object_skeleton *skeleton)
{
    TRY(btf_excerpt_write(bpf_object__btf(*skeleton->obj), loading->types));

    const int code = -bpf_object__load_skeleton(skeleton);
    if (!code)
        return NULL;

    if (code == EPERM)
        return error_new("not permitted to load BPF, even with the capabilities; "
                         "run it on the host, or in a privileged container");
    if (code == ENOMEM)
        return error_new("no memory for the BPF maps; lower --max-stack-size or --stack-storage-size, or "
                         "raise the cgroup's memory limit");

    if (code == EMFILE)
        return error_errno(code, "cannot load the BPF programs");
    if (may_not_read_kernel())
        return error_new("the kernel is locked down, and does not let BPF read its memory; boot it without "
                         "lockdown=confidentiality");

    const char *missing = missing_feature();
    struct utsname host;
    uname(&host);
    if (missing)
        return error_new("this kernel (%s) is too old: it lacks %s; use Linux 6.1 or later", host.release,
                         missing);
    return error_advise(error_errno(code, "this kernel (%s) refused the BPF programs", host.release),
                        strverscmp(host.release, "6.1") < 0
                            ? "Linux 6.1 or later is needed, and -v shows the reason"
                            : "-v shows the reason");
}

struct error *loader_attach(const struct bpf_program *program, struct bpf_link **link)
{
    if (!bpf_program__autoload(program))
        return NULL;
    *link = bpf_program__attach(program);
    return *link ? NULL : error_errno(errno, "cannot attach to %s", bpf_program__section_name(program));
}
