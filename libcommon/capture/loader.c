#include "capture/loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/capability.h"
#include "capture/btf_excerpt.h"

static struct error *check_capabilities(void)
{
    const bool has_bpf = capability_is_held(CAP_BPF), has_perfmon = capability_is_held(CAP_PERFMON);

    if ((has_bpf && has_perfmon) || capability_is_held(CAP_SYS_ADMIN))
        return NULL;
    return error_new("not permitted to trace without %s; run it as root, with sudo",
                     has_bpf       ? "CAP_PERFMON"
                     : has_perfmon ? "CAP_BPF"
                                   : "CAP_BPF and CAP_PERFMON");
}

void loader_describe_missing_capabilities(struct text *lines)
{
    const struct {
        const char *name;
        bool is_held;
    } needs[] = {
        {"CAP_SYS_PTRACE", capability_is_held(CAP_SYS_PTRACE)},
        {"CAP_DAC_READ_SEARCH",
         capability_is_held(CAP_DAC_READ_SEARCH) || capability_is_held(CAP_DAC_OVERRIDE)},
        {"CAP_CHECKPOINT_RESTORE",
         capability_is_held(CAP_CHECKPOINT_RESTORE) || capability_is_held(CAP_SYS_ADMIN)},
    };
    size_t missing = 0;

    for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
        if (!needs[i].is_held)
            text_printf(lines, "%s%s",
                        missing++ ? ", " : "some mappings or files could not be read, maybe for lack of ",
                        needs[i].name);
    if (missing)
        text_append(lines, "; run it as root, with sudo\n");
}

struct error *loader_check_host(void)
{
    TRY(check_capabilities());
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

/* Tries helper(fp - 8, 8, NULL). libbpf's own probe takes a newer verifier's refusal for a yes. */
static bool can_read_with(enum bpf_func_id helper)
{
    const struct bpf_insn call[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 8},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = (int)helper},
        {.code = BPF_JMP | BPF_EXIT},
    };
    const int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", call, ARRAY_SIZE(call), NULL);

    if (program >= 0)
        close(program);
    return program >= 0;
}

/* These two helpers came together, and lockdown hides the second. */
static bool may_not_read_kernel(void)
{
    return can_read_with(BPF_FUNC_probe_read_user) && !can_read_with(BPF_FUNC_probe_read_kernel);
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

/* libbpf takes a trial that found no descriptor for a missing feature, and then fails in some other way. */
static bool lacks_descriptors(const struct loading *loading, const struct bpf_object *bpf)
{
    AUTO_CLOSE int lowest_free = dup(loading->types);
    long needed = 4; /* for the types, and for those trials */
    struct bpf_program *program;
    struct bpf_map *map;

    bpf_object__for_each_map (map, bpf)
        needed++;
    bpf_object__for_each_program (program, bpf)
        needed += bpf_program__autoload(program);
    return lowest_free < 0 || lowest_free + needed > sysconf(_SC_OPEN_MAX);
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

    if (code == EMFILE || lacks_descriptors(loading, *skeleton->obj))
        return error_errno(EMFILE, "cannot load the BPF programs");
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

static void bpf_object_release(struct bpf_object **bpf)
{
    bpf_object__close(*bpf);
}

/* libbpf loads an object once, so this opens another. The program array keeps the program when that goes. */
struct error *loader_load_successor(const struct loading *loading, const struct bpf_object_skeleton *skeleton,
                                    const struct bpf_program *program)
{
    AUTO(bpf_object)
    struct bpf_object *again = bpf_object__open_mem(skeleton->data, skeleton->data_sz, &loading->options);
    const struct bpf_map *original = NULL;
    struct bpf_program *each;
    struct bpf_map *map;
    bool is_done = true;

    TRY_ALLOC(again);
    bpf_object__for_each_map (map, again) {
        original = bpf_object__next_map(*skeleton->obj, original);
        is_done &= bpf_map__autocreate(original) ? !bpf_map__reuse_fd(map, bpf_map__fd(original))
                                                 : !bpf_map__set_autocreate(map, false);
    }
    bpf_object__for_each_program (each, again)
        bpf_program__set_autoload(each, false);
    each = bpf_object__find_program_by_name(again, bpf_program__name(program));
    bpf_program__set_autoload(each, true);
    if (!is_done || bpf_object__load(again) ||
        bpf_map_update_elem(bpf_object__find_map_fd_by_name(*skeleton->obj, "successor"), &(uint32_t){0},
                            &(int){bpf_program__fd(each)}, BPF_ANY))
        return error_advise(error_errno(errno, "cannot load the BPF program that reads runtimes' frames"),
                            "--no-runtime does without it");
    return NULL;
}

struct error *loader_attach(const struct bpf_program *program, struct bpf_link **link)
{
    if (!bpf_program__autoload(program))
        return NULL;
    *link = bpf_program__attach(program);
    return *link ? NULL : error_errno(errno, "cannot attach to %s", bpf_program__section_name(program));
}

struct error *shared_array_init(struct shared_array *array, const struct bpf_object *bpf, const char *name)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(bpf, name);
    const size_t size = align_up(bpf_map__value_size(map), 8) * bpf_map__max_entries(map);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    if (memory == MAP_FAILED)
        return error_errno(errno, "cannot map the BPF table %s", name);
    *array = (struct shared_array){memory, size};
    return NULL;
}

void shared_array_deinit(struct shared_array *array)
{
    if (array->memory)
        munmap(array->memory, array->size);
}
