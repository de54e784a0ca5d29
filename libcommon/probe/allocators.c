#include "probe/allocators.h"

#include <fnmatch.h>

#include "base/file.h"
#include "bpf/abi/allocations.h"
#include "probe/sites/user_functions.h"
#include "probe/sites/warnings.h"
#include "process/launch.h"
#include "process/mapped_file.h"

/* Those that end in x or _sized are jemalloc's, and the mangled ones are C++'s operators new and delete. */
static const struct allocator_function {
    const char *pattern;
    enum allocator_call call;
} functions[] = {
    {"malloc", CALL_MALLOC},
    {"valloc", CALL_MALLOC},
    {"pvalloc", CALL_MALLOC},
    {"mallocx", CALL_MALLOC},
    {"calloc", CALL_CALLOC},
    {"memalign", CALL_MEMALIGN},
    {"aligned_alloc", CALL_MEMALIGN},
    {"posix_memalign", CALL_POSIX_MEMALIGN},
    {"realloc", CALL_REALLOC},
    {"rallocx", CALL_REALLOC},
    {"_Zn[wa]m", CALL_NEW},
    {"_Zn[wa]m[RS][Kt]*_t", CALL_NEW},
    {"mmap", CALL_MMAP},
    {"mremap", CALL_MREMAP},
    {"free", CALL_FREE},
    {"free_sized", CALL_FREE},
    {"free_aligned_sized", CALL_FREE},
    {"dallocx", CALL_FREE},
    {"sdallocx", CALL_FREE},
    {"_Zd[la]Pv", CALL_FREE},
    {"_Zd[la]Pvm", CALL_FREE},
    {"_Zd[la]Pv[mRS]*_t", CALL_FREE},
    {"munmap", CALL_MUNMAP},
};

/* tcmalloc's operators new end by jumping to these through the PLT, so only their ends are probed. */
static const struct allocator_function tails[] = {
    {"_ZN8tcmalloc*allocate_full_cpp_*oomEm", CALL_NEW},
    {"_ZN8tcmalloc*FetchFromCentralCache*E", CALL_NEW},
    {"_ZN8tcmalloc*memalign_pagesEmmbb", CALL_NEW},
};

NAMED_VECTOR(paths, const char *);

struct search {
    struct plan *plan;
    const char *prefix;
    struct paths paths;
};

static const struct allocator_function *tail_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(tails); i++)
        if (!fnmatch(tails[i].pattern, name, 0))
            return &tails[i];
    return NULL;
}

static const struct allocator_function *function_named(const char *prefix, const char *name)
{
    if (has_prefix(name, prefix))
        name += strlen(prefix);
    else if (name[0] != '_')
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
        if (name[0] == functions[i].pattern[0] && !fnmatch(functions[i].pattern, name, 0))
            return &functions[i];
    return tail_named(name);
}

static bool is_allocator_function(const void *prefix, const char *name)
{
    return function_named(prefix, name);
}

static struct error *add_path(struct search *search, const char *path, size_t length)
{
    const char *copy = arena_copy(&search->plan->user.arena, path, length);

    TRY_ALLOC(copy);
    /* glibc's loader has an allocator of its own, for use until the real one is linked. */
    if (has_prefix(path_base_name(copy), "ld-linux"))
        return NULL;
    VECTOR_FOR_EACH (known, &search->paths)
        if (!strcmp(*known, copy))
            return NULL;
    TRY_ALLOC(VECTOR_PUSH(&search->paths, copy));
    return NULL;
}

/* As is a file that a compiler in the process writes code to. False if it cannot be opened. */
static bool is_other_than_elf(int proc, const struct mapping_record *shown)
{
    AUTO_FREE char *path = strndup(shown->path, mapped_file_path_length(shown->path));
    struct mapping_record record = *shown;
    char magic[SELFMAG];

    record.path = path;
    for (enum file_route route = 0; path && route < FILE_ROUTE_COUNT; route++) {
        AUTO_CLOSE int fd = mapped_file_open(proc, &record, route);

        if (fd >= 0)
            return !file_read_at(fd, magic, SELFMAG, 0) || memcmp(magic, ELFMAG, SELFMAG) != 0;
    }
    return false;
}

static struct error *add_mapped_path(void *context, const struct mapping_record *record)
{
    const struct search *search = context;

    return mapped_file_exists(record->path) && !is_other_than_elf(search->plan->user.context->proc, record)
               ? add_path(context, record->path, mapped_file_path_length(record->path))
               : NULL;
}

static struct error *list_paths(struct search *search)
{
    const struct user_context *context = search->plan->user.context;
    SCOPED(launch) struct launch launch = {0};
    SCOPED(load_list) struct load_list list = {0};

    VECTOR_FOR_EACH (pid, &context->pids)
        TRY(procfs_visit_mappings(context->proc, *pid, add_mapped_path, search));
    if (context->command) {
        TRY(launch_of_command(&launch, context->command));
        TRY(load_list_init(&list, (struct load_environment){-1, launch.preload, launch.library_path},
                           launch.program));
    }
    VECTOR_FOR_EACH (file, &list.files)
        TRY(add_path(search, file->object->path, strlen(file->object->path)));
    return search->paths.count ? NULL : add_path(search, "c", 1);
}

static struct error *add_site(struct plan *plan, const struct probe *probe, const struct user_site *place,
                              struct probe_site site)
{
    const struct attachment attachment = {.probe = probe,
                                          .kind = ATTACH_UPROBE,
                                          .is_return = site.is_return,
                                          .name = place->name,
                                          .user = *place};

    /* Functions may share their code, and two paths may lead to one file. */
    VECTOR_FOR_EACH (known, &plan->attachments)
        if (known->user.module == place->module && known->user.elf_address == place->elf_address &&
            known->is_return == site.is_return)
            return NULL;
    TRY_ALLOC(VECTOR_PUSH(&plan->sites, site) && VECTOR_PUSH(&plan->attachments, attachment));
    return NULL;
}

static struct error *add_function(struct plan *plan, const struct probe *probe, const struct user_site *entry,
                                  enum allocator_call call)
{
    const struct probe_site end = {
        .role = ROLE_EVENT_WITH_ENTRY, .pair = call, .is_return = call != CALL_NEW};
    AUTO_VECTOR struct user_sites exits = {0};

    if (call >= CALL_FREE)
        return add_site(plan, probe, entry, (struct probe_site){.pair = call, .is_entry = true});
    if (!tail_named(entry->name))
        TRY(add_site(plan, probe, entry,
                     (struct probe_site){.role = ROLE_SAVE_ENTRY, .pair = call, .is_entry = true}));
    if (end.is_return)
        return add_site(plan, probe, entry, end);
    /* One with no return instruction ends by jumping to another allocator, which then counts. */
    error_free(exits_find(&plan->exits, entry, true, &exits));
    VECTOR_FOR_EACH (instruction, &exits)
        if (instruction->is_exit)
            TRY(add_site(plan, probe, instruction, end));
    return NULL;
}

static struct error *add_file(const struct search *search, const char *library)
{
    struct plan *plan = search->plan;
    AUTO(probe) struct probe *parsed = NULL;
    AUTO_VECTOR struct user_sites sites = {0};
    bool has_malloc = false;

    /* Not every path can be written in a probe. */
    TRY(probe_parse("allocator:malloc", (struct parse_options){.is_pattern = true}, &parsed));
    parsed->spec.library = library;
    TRY_ALLOC(VECTOR_PUSH(&plan->probes, parsed));

    const struct probe *probe = TAKE(parsed);
    TRY(user_sites_match(&plan->user, probe, (struct name_filter){is_allocator_function, search->prefix},
                         &sites));
    VECTOR_FOR_EACH (site, &sites)
        has_malloc |= function_named(search->prefix, site->name)->call == CALL_MALLOC;
    for (size_t i = 0; has_malloc && i < sites.count; i++)
        TRY(add_function(plan, probe, &sites.items[i],
                         function_named(search->prefix, sites.items[i].name)->call));
    return NULL;
}

struct error *plan_add_allocators(struct plan *plan, const char *library, const char *prefix)
{
    struct search search = {.plan = plan, .prefix = prefix};
    struct error *error = library ? add_file(&search, library) : list_paths(&search);

    for (size_t i = 0; !error && i < search.paths.count; i++) {
        AUTO(error) struct error *failure = add_file(&search, search.paths.items[i]);

        if (failure)
            warn_once(&plan->warnings, "any allocator in %s is unseen: %s", search.paths.items[i],
                      failure->message);
    }
    free((void *)search.paths.items);
    if (error || plan->sites.count)
        return error;
    if (*text_string(&plan->warnings))
        return error_new("%.*s", (int)strcspn(text_string(&plan->warnings), "\n"),
                         text_string(&plan->warnings));
    return error_new(
        "found no %smalloc to probe; name its file with -O, give symbols with --symbols, or use --pages",
        prefix);
}
