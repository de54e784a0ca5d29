#include "probe/sites/kernel_sites.h"

#include <bpf/bpf.h>

#include "base/interner.h"
#include "probe/sites/tracefs.h"
#include "probe/sites/warnings.h"
#include "probe/types/btf_types.h"

/* Functions that bcc's examples name, and their replacements, of which the first that exists is advised. */
static const struct successor {
    const char *old;
    const char *current[2];
    bool old_is_bypassed; /* it may still be there, but is no longer called */
} successors[] = {
    {"do_sys_open", {"do_sys_openat2"}, true},
    {"kfree_skb", {"kfree_skb_reason", "sk_skb_reason_drop"}, false},
    {"__kmalloc", {"__kmalloc_noprof"}, false},
    {"__account_cfs_rq_runtime", {"account_cfs_rq_runtime", "update_curr"}, false},
};

bool kernel_has_kprobes(void)
{
    return !access("/sys/bus/event_source/devices/kprobe/type", R_OK);
}

void kernel_finder_deinit(struct kernel_finder *finder)
{
    close_if_open(&finder->tracefs);
    arena_deinit(&finder->arena);
}

static struct error *need_tracefs(struct kernel_finder *finder)
{
    return finder->tracefs < 0 ? tracefs_open(&finder->tracefs) : NULL;
}

/* Leaves `tracepoint_id` 0 if there is no such tracepoint. */
static struct error *read_tracepoint_id(struct kernel_finder *finder, struct attachment *site)
{
    SCOPED(tracepoint) struct tracepoint tracepoint = {0};

    TRY(need_tracefs(finder));
    TRY(tracefs_read_tracepoint(finder->tracefs, site->group, site->name, &tracepoint));
    site->tracepoint_id = tracepoint.id;
    return NULL;
}

/* Returns the bare name of the system call that `name` stands for, or NULL. */
static const char *syscall_name(const char *name)
{
    static const char *const prefixes[] = {"sys_", "SyS_", ARCH_SYSCALL_PREFIX};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (has_prefix(name, prefixes[i]))
            return name + strlen(prefixes[i]);
    return NULL;
}

/* Makes `site` a system call's tracepoint, if there is one. */
static struct error *try_syscall(struct kernel_finder *finder, const char *syscall, struct attachment *site)
{
    SCOPED(tracepoint) struct tracepoint enter = {0}, exit = {0};

    TRY(need_tracefs(finder));
    TRY(tracefs_read_syscall(finder->tracefs, syscall, &enter, &exit));
    if (!enter.id)
        return NULL;
    site->kind = ATTACH_TRACEPOINT;
    site->syscall = syscall;
    site->entry_tracepoint_id = enter.id;
    site->tracepoint_id = site->is_return ? exit.id : enter.id;
    return NULL;
}

static struct error *check_function(struct kernel_finder *finder, const struct attachment *site,
                                    struct text *warnings)
{
    SCOPED(kernel_names) struct kernel_names all = {0};
    struct suggestion near = {.wanted = site->name};
    const struct successor *successor = NULL;
    const char *current = NULL;
    bool exists = false;

    for (size_t i = 0; i < ARRAY_SIZE(successors); i++)
        if (!strcmp(site->name, successors[i].old))
            successor = &successors[i];
    /* Reading every symbol takes 50 ms, so a function that BTF has is taken to exist. */
    if (!successor && btf_types_find_function(finder->types, site->name, &(struct kernel_function){0}))
        return NULL;
    TRY(kernel_names_of_functions(&all, -1));
    while (kernel_names_next(&all)) {
        const bool is_wrapper = has_prefix(all.name, ARCH_SYSCALL_PREFIX);

        exists |= !strcmp(all.name, site->name);
        suggestion_offer(&near, is_wrapper ? syscall_name(all.name) - strlen("sys_") : all.name);
        for (size_t i = 0; successor && i < ARRAY_SIZE(successor->current) && successor->current[i]; i++)
            if (!strcmp(all.name, successor->current[i]) && (!i || !current))
                current = successor->current[i];
    }
    if (exists && current && successor->old_is_bypassed && !strstr(text_string(warnings), current))
        text_printf(warnings, "this kernel seldom calls %s; use %s\n", site->name, current);
    if (exists)
        return NULL;

    struct error *error = error_new("the kernel has no function %s", site->probe->spec.name);
    return current ? error_advise(error, "use %s", current)
                   : suggestion_advise(&near, error, "it may be inlined, or in a module that is not loaded");
}

/* Returns a descriptor, or -1. */
static int open_module_btf(const char *module)
{
    for (uint32_t id = 0; !bpf_btf_get_next_id(id, &id);) {
        char name[64] = "";
        struct bpf_btf_info info = {.name = (uintptr_t)name, .name_len = sizeof(name)};
        AUTO_CLOSE int btf = bpf_btf_get_fd_by_id(id);

        if (!bpf_obj_get_info_by_fd(btf, &info, &(uint32_t){sizeof(info)}) && info.kernel_btf &&
            !strcmp(name, module))
            return take_fd(&btf);
    }
    return -1;
}

/* Finds out by trying it, with a program that does nothing. */
static bool fexit_can_hook(const struct kernel_function *function)
{
    const struct bpf_insn do_nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                          {.code = BPF_JMP | BPF_EXIT}};
    AUTO_CLOSE int module = function->module ? open_module_btf(function->module) : -1;

    if (function->module && module < 0)
        return false;

    const struct bpf_prog_load_opts load = {
        .sz = sizeof(load),
        .expected_attach_type = BPF_TRACE_FEXIT,
        .attach_btf_id = function->btf_id,
        .attach_btf_obj_fd = (uint32_t)MAX(module, 0),
    };
    AUTO_CLOSE int program =
        bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", do_nothing, ARRAY_SIZE(do_nothing), &load);
    AUTO_CLOSE int link = program < 0 ? -1 : bpf_link_create(program, 0, BPF_TRACE_FEXIT, NULL);
    return link >= 0;
}

/*
 * A kretprobe has room for about two pending calls a CPU, which every process on the machine competes for,
 * and drops the rest: a dozen threads asleep in read(2) blind one on vfs_read. fexit has no limit, but no
 * registers.
 */
static bool is_better_by_fexit(struct kernel_finder *finder, const struct attachment *site)
{
    struct kernel_function function;

    return site->kind == ATTACH_KPROBE && site->is_return && !site->syscall &&
           !site->probe->mentions_registers &&
           btf_types_find_function(finder->types, site->name, &function) && fexit_can_hook(&function);
}

static struct error *find_function(struct kernel_finder *finder, struct attachment *site,
                                   struct text *warnings)
{
    const char *syscall = site->offset ? NULL : syscall_name(site->name);

    if (syscall) {
        TRY(try_syscall(finder, syscall, site));
        if (!site->syscall) /* stat and uname, among others */
            TRY(try_syscall(finder, arena_printf(&finder->arena, "new%s", syscall) ?: "", site));
        if (site->syscall)
            return NULL;

        const char *wrapper = arena_printf(&finder->arena, ARCH_SYSCALL_PREFIX "%s", syscall);
        if (wrapper && finder->has_kprobes &&
            btf_types_find_function(finder->types, wrapper, &(struct kernel_function){0})) {
            site->name = wrapper;
            site->syscall = syscall;
        }
    }
    TRY(check_function(finder, site, warnings));
    if (site->offset && !finder->has_kprobes)
        return error_new("an offset needs kprobes, which this kernel lacks; probe %s itself, or a tracepoint",
                         site->name);
    if (is_better_by_fexit(finder, site))
        site->kind = ATTACH_FENTRY;
    return NULL;
}

static struct error *find_tracepoint(struct kernel_finder *finder, struct attachment *site)
{
    SCOPED(kernel_names) struct kernel_names all = {0};

    TRY(read_tracepoint_id(finder, site));
    if (site->tracepoint_id)
        return NULL;

    struct suggestion near = {.wanted = arena_printf(&finder->arena, "%s:%s", site->group, site->name)};
    TRY_ALLOC(near.wanted);
    TRY(kernel_names_of_tracepoints(&all, finder->tracefs));
    while (kernel_names_next(&all))
        suggestion_offer(&near, arena_printf(&finder->arena, "%s:%s", all.category, all.name) ?: "");
    return suggestion_advise(&near, error_new("the kernel has no tracepoint %s", near.wanted),
                             "{prefix}trace --list 't:*:*' shows those that it has");
}

static struct attachment start_site(const struct kernel_finder *finder, const struct probe *probe)
{
    const struct probe_spec *spec = &probe->spec;

    return (struct attachment){
        .probe = probe,
        .kind = spec->kind == PROBE_TRACEPOINT ? ATTACH_TRACEPOINT
                : finder->has_kprobes          ? ATTACH_KPROBE
                                               : ATTACH_FENTRY,
        .is_return = spec->kind == PROBE_RETURN,
        .group = spec->group,
        .name = spec->name,
        .offset = spec->offset,
    };
}

struct error *kernel_sites_find(struct kernel_finder *finder, const struct probe *probe,
                                struct attachments *found, struct text *warnings)
{
    struct attachment site = start_site(finder, probe);
    struct error *error = site.kind == ATTACH_TRACEPOINT ? find_tracepoint(finder, &site)
                                                         : find_function(finder, &site, warnings);

    if (error)
        return error->code ? error : probe_blame(probe, probe->spec.name_span, error);
    TRY_ALLOC(VECTOR_PUSH(found, site));
    return NULL;
}

/* `site` has the name, and for a tracepoint the category, of something that a pattern matched. */
static struct error *add_match(struct kernel_finder *finder, struct attachment site, bool is_syscall,
                               struct attachments *found)
{
    site.is_optional = true;
    TRY_ALLOC(site.name = arena_string(&finder->arena, site.name));
    if (site.kind == ATTACH_TRACEPOINT) {
        TRY_ALLOC(site.group = arena_string(&finder->arena, site.group));
        TRY(read_tracepoint_id(finder, &site));
    } else if (is_syscall) {
        TRY(try_syscall(finder, syscall_name(site.name), &site));
    }
    TRY_ALLOC(VECTOR_PUSH(found, site));
    return NULL;
}

struct error *kernel_sites_match(struct kernel_finder *finder, const struct probe *probe,
                                 struct name_filter group, struct name_filter name, struct attachments *found)
{
    const bool is_tracepoint = probe->spec.kind == PROBE_TRACEPOINT;
    const bool is_syscall =
        !is_tracepoint && has_prefix(probe->spec.name + (probe->spec.name[0] == '^'), "sys_");
    SCOPED(kernel_names) struct kernel_names all = {0};
    SCOPED(interner) struct interner seen = {0}; /* static functions can share a name */
    struct attachment site = start_site(finder, probe);
    char syscall[256];

    TRY(need_tracefs(finder));
    TRY((is_tracepoint || is_syscall ? kernel_names_of_tracepoints
                                     : kernel_names_of_functions)(&all, finder->tracefs));
    while (kernel_names_next(&all)) {
        bool matches = false;

        site.name = all.name;
        if (is_tracepoint) {
            site.group = all.category;
            matches = name_passes(group, site.group) && name_passes(name, site.name);
        } else if (is_syscall && !strcmp(all.category, "syscalls") && has_prefix(all.name, "sys_enter_")) {
            snprintf(syscall, sizeof(syscall), "sys_%s", all.name + strlen("sys_enter_"));
            site.name = syscall;
            matches = name_passes(name, site.name);
        } else if (!is_syscall && name_passes(name, site.name) && !strstr(site.name, ".cold")) {
            const size_t before = seen.entries.count;

            TRY_ALLOC(interner_string(&seen, site.name));
            matches = seen.entries.count > before;
        }
        if (matches)
            TRY(add_match(finder, site, is_syscall, found));
    }
    return NULL;
}

/* A pattern's sites include the clones that it matches, so those need no warning. */
static bool is_on_named_function(const struct attachment *site)
{
    return (site->kind == ATTACH_KPROBE || site->kind == ATTACH_FENTRY) && !site->is_optional &&
           !site->syscall;
}

void kernel_sites_warn_of_clones(const struct attachments *sites, struct text *warnings)
{
    SCOPED(kernel_names) struct kernel_names all = {0};
    bool has_any = false;

    VECTOR_FOR_EACH (site, sites)
        has_any |= is_on_named_function(site);
    if (has_any)
        error_free(kernel_names_of_functions(&all, -1));
    while (all.file && kernel_names_next(&all)) {
        size_t stem_length;
        const enum clone_kind kind = clone_kind_of(all.name, &stem_length);

        if (kind != CLONE_SPECIALIZED && kind != CLONE_PART)
            continue;
        VECTOR_FOR_EACH (site, sites)
            if (is_on_named_function(site) && strlen(site->name) == stem_length &&
                has_prefix(all.name, site->name))
                warn_once(warnings, "the kernel also has %s, and calls that went straight there were missed",
                          all.name);
    }
}
