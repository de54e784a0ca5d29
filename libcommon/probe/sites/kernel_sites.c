#include "probe/sites/kernel_sites.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "base/interner.h"
#include "probe/compile/site_scopes.h"
#include "probe/sites/name_filter.h"
#include "probe/sites/tracefs.h"
#include "probe/sites/warnings.h"
#include "probe/types/btf_types.h"

/* Functions that bcc's examples name, and what has taken their place.
 * The first successor that exists is meant. */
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

struct kernel_finder {
    struct type_source *types;
    int tracefs; /* -1 until needed */
    bool has_kprobes;
    struct arena arena;
};

bool kernel_has_kprobes(void)
{
    return !access("/sys/bus/event_source/devices/kprobe/type", R_OK);
}

struct error *kernel_finder_new(struct type_source *types, struct kernel_finder **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct kernel_finder){
        .types = types,
        .tracefs = -1,
        .has_kprobes = kernel_has_kprobes(),
    };
    return NULL;
}

void kernel_finder_free(struct kernel_finder *finder)
{
    if (!finder)
        return;
    close_if_open(&finder->tracefs);
    arena_deinit(&finder->arena);
    free(finder);
}

static struct error *need_tracefs(struct kernel_finder *finder)
{
    return finder->tracefs < 0 ? tracefs_open(&finder->tracefs) : NULL;
}

/* Leaves `id` 0 if there is no such tracepoint. */
static struct error *tracepoint_id(struct kernel_finder *finder, const char *category, const char *name,
                                   uint32_t *id)
{
    SCOPED(tracepoint) struct tracepoint tracepoint = {0};
    bool found;

    TRY(need_tracefs(finder));
    TRY(tracefs_read_tracepoint(finder->tracefs, category, name, &tracepoint, &found));
    *id = tracepoint.id;
    return NULL;
}

/* Returns the bare name of the system call that `name` stands for, or NULL. */
static const char *syscall_name(const char *name)
{
    static const char *const prefixes[] = {"sys_", "SyS_", ARCH_SYSCALL_PREFIX};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
            return name + strlen(prefixes[i]);
    return NULL;
}

static const char *syscall_event(struct kernel_finder *finder, const char *syscall, bool is_return)
{
    return arena_printf(&finder->arena, "sys_%s_%s", is_return ? "exit" : "enter", syscall) ?: "";
}

/* Makes `site` a system call's tracepoint, if there is one. */
static struct error *try_syscall(struct kernel_finder *finder, const char *syscall, struct attachment *site)
{
    TRY(tracepoint_id(finder, "syscalls", syscall_event(finder, syscall, false), &site->entry_tracepoint_id));
    if (!site->entry_tracepoint_id)
        return NULL;
    site->kind = ATTACH_TRACEPOINT;
    site->syscall = syscall;
    return tracepoint_id(finder, "syscalls", syscall_event(finder, syscall, site->is_return),
                         &site->tracepoint_id);
}

struct function_search {
    struct suggestion near;
    const struct successor *successor;
    bool exists;
    bool has_successor[2];
};

static struct error *look_at_function(void *context, const char *group, const char *name)
{
    struct function_search *search = context;
    const char *syscall =
        strncmp(name, ARCH_SYSCALL_PREFIX, strlen(ARCH_SYSCALL_PREFIX)) != 0 ? NULL : syscall_name(name);

    (void)group;
    search->exists |= !strcmp(name, search->near.wanted);
    suggestion_offer(&search->near, syscall ? syscall - strlen("sys_") : name);
    for (size_t i = 0; search->successor && i < ARRAY_SIZE(search->has_successor); i++)
        search->has_successor[i] |=
            search->successor->current[i] && !strcmp(name, search->successor->current[i]);
    return NULL;
}

static struct error *check_function(struct kernel_finder *finder, const struct attachment *site,
                                    struct text *warnings)
{
    struct function_search search = {.near.wanted = site->name};

    for (size_t i = 0; i < ARRAY_SIZE(successors); i++)
        if (!strcmp(site->name, successors[i].old))
            search.successor = &successors[i];
    /* Reading every symbol takes 50 ms, so BTF's word is taken where it has one. */
    if (!search.successor && btf_types_find_function(finder->types, site->name, &(struct kernel_function){0}))
        return NULL;
    TRY(tracefs_visit_functions(-1, look_at_function, &search));

    const char *current = search.has_successor[0]   ? search.successor->current[0]
                          : search.has_successor[1] ? search.successor->current[1]
                                                    : NULL;
    if (search.exists && current && search.successor->old_is_bypassed &&
        !strstr(text_string(warnings), current))
        text_printf(warnings, "this kernel seldom calls %s; use %s\n", site->name, current);
    if (search.exists)
        return NULL;

    struct error *error = error_new("the kernel has no function %s", site->probe->spec.name);
    return current ? error_advise(error, "use %s", current)
                   : suggestion_advise(&search.near, error,
                                       "it may be inlined, or in a module that is not loaded");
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

static struct error *offer_tracepoint(void *near, const char *category, const char *name)
{
    char both[256];

    snprintf(both, sizeof(both), "%s:%s", category, name);
    suggestion_offer(near, both);
    return NULL;
}

static struct error *find_tracepoint(struct kernel_finder *finder, struct attachment *site)
{
    TRY(tracepoint_id(finder, site->group, site->name, &site->tracepoint_id));
    if (site->tracepoint_id)
        return NULL;

    struct suggestion near = {.wanted = arena_printf(&finder->arena, "%s:%s", site->group, site->name)};
    TRY_ALLOC(near.wanted);
    TRY(tracefs_visit_tracepoints(finder->tracefs, offer_tracepoint, &near));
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

struct matching {
    struct kernel_finder *finder;
    const struct probe *probe;
    struct name_filter group;
    struct name_filter name;
    struct attachments *found;
    struct interner seen; /* static functions can share a name */
};

static struct error *add_match(struct matching *matching, const char *group, const char *name,
                               const char *syscall)
{
    struct kernel_finder *finder = matching->finder;
    struct attachment site = start_site(finder, matching->probe);

    site.is_optional = true;
    TRY_ALLOC(site.name = arena_string(&finder->arena, name));
    if (group) {
        TRY_ALLOC(site.group = arena_string(&finder->arena, group));
        TRY(tracepoint_id(finder, group, name, &site.tracepoint_id));
    } else if (syscall) {
        TRY(try_syscall(finder, syscall_name(site.name), &site));
    }
    TRY_ALLOC(VECTOR_PUSH(matching->found, site));
    return NULL;
}

static struct error *match_tracepoint(void *context, const char *group, const char *name)
{
    struct matching *matching = context;
    const bool matches = matching->group.matches(matching->group.context, group) &&
                         matching->name.matches(matching->name.context, name);

    return matches ? add_match(matching, group, name, NULL) : NULL;
}

static struct error *match_syscall(void *context, const char *group, const char *event)
{
    static const char prefix[] = "sys_enter_";
    struct matching *matching = context;
    char name[256];

    if (strcmp(group, "syscalls") != 0 || strncmp(event, prefix, strlen(prefix)) != 0)
        return NULL;
    snprintf(name, sizeof(name), "sys_%s", event + strlen(prefix));
    return matching->name.matches(matching->name.context, name) ? add_match(matching, NULL, name, name)
                                                                : NULL;
}

static struct error *match_function(void *context, const char *group, const char *name)
{
    struct matching *matching = context;
    const size_t before = matching->seen.entries.count;

    (void)group;
    if (!matching->name.matches(matching->name.context, name) || strstr(name, ".cold"))
        return NULL;
    TRY_ALLOC(interner_string(&matching->seen, name));
    return matching->seen.entries.count > before ? add_match(matching, NULL, name, NULL) : NULL;
}

struct error *kernel_sites_match(struct kernel_finder *finder, const struct probe *probe,
                                 struct name_filter group, struct name_filter name, struct attachments *found)
{
    struct matching matching = {
        .finder = finder, .probe = probe, .group = group, .name = name, .found = found};
    const char *start = probe->spec.name + (probe->spec.name[0] == '^');

    TRY(need_tracefs(finder));
    if (probe->spec.kind == PROBE_TRACEPOINT)
        return tracefs_visit_tracepoints(finder->tracefs, match_tracepoint, &matching);
    if (!strncmp(start, "sys_", strlen("sys_")))
        return tracefs_visit_tracepoints(finder->tracefs, match_syscall, &matching);

    struct error *error = tracefs_visit_functions(finder->tracefs, match_function, &matching);
    interner_deinit(&matching.seen);
    return error;
}

struct clone_search {
    const struct attachments *sites;
    struct text *warnings;
};

/* A pattern takes in the clones that it matches. */
static bool is_on_named_function(const struct attachment *site)
{
    return (site->kind == ATTACH_KPROBE || site->kind == ATTACH_FENTRY) && !site->is_optional &&
           !site->syscall;
}

static struct error *look_at_clone(void *context, const char *group, const char *name)
{
    const struct clone_search *search = context;
    size_t stem_length;
    const enum clone_kind kind = clone_kind_of(name, &stem_length);

    (void)group;
    if (kind != CLONE_SPECIALIZED && kind != CLONE_PART)
        return NULL;
    VECTOR_FOR_EACH (site, search->sites)
        if (is_on_named_function(site) && strlen(site->name) == stem_length &&
            !strncmp(site->name, name, stem_length))
            warn_once(search->warnings,
                      "the kernel also has %s, and calls that went straight there were missed", name);
    return NULL;
}

void kernel_sites_warn_of_clones(const struct attachments *sites, struct text *warnings)
{
    bool has_any = false;

    VECTOR_FOR_EACH (site, sites)
        has_any |= is_on_named_function(site);
    if (has_any)
        error_free(tracefs_visit_functions(-1, look_at_clone, &(struct clone_search){sites, warnings}));
}

struct error *kernel_site_scope(struct kernel_finder *finder, const struct attachment *site,
                                struct scope *scope)
{
    SCOPED(tracepoint) struct tracepoint first = {0};
    SCOPED(tracepoint) struct tracepoint second = {0};
    bool found;

    if (site->kind == ATTACH_FENTRY)
        return scope_for_kernel_function(scope, site->name, HOOK_FENTRY);
    if (site->kind == ATTACH_KPROBE)
        return scope_for_kernel_function(scope, site->name,
                                         site->syscall  ? HOOK_KPROBE_SYSCALL
                                         : site->offset ? HOOK_KPROBE_INSIDE
                                                        : HOOK_KPROBE);
    if (!site->syscall) {
        TRY(tracefs_read_tracepoint(finder->tracefs, site->group, site->name, &first, &found));
        return scope_for_tracepoint(scope, &first);
    }
    TRY(tracefs_read_tracepoint(finder->tracefs, "syscalls", syscall_event(finder, site->syscall, false),
                                &first, &found));
    TRY(tracefs_read_tracepoint(finder->tracefs, "syscalls", syscall_event(finder, site->syscall, true),
                                &second, &found));
    return scope_for_syscall(scope, &first, site->is_return ? &second : NULL);
}
