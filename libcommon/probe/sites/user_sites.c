#include "probe/sites/user_sites.h"

#include <errno.h>
#include <fnmatch.h>

#include "bpf/abi/arch.h"
#include "elf/code_segments.h"
#include "elf/notes.h"
#include "probe/sites/ifunc.h"
#include "probe/sites/mapped_sites.h"
#include "probe/sites/placement.h"
#include "probe/sites/user_functions.h"
#include "probe/sites/warnings.h"
#include "probe/syntax/words.h"

struct search {
    struct user_finder *finder;
    const struct probe_spec *spec;
    struct name_filter filter;
    struct name_filter fallback; /* for a file in which nothing passes that; may be all zeros */
    bool is_pattern;             /* so a site that is refused is skipped */
    bool may_download;
    struct user_file_list files;
    struct user_sites sites;
    struct error *refusal; /* the first */
};

static void search_deinit(struct search *search)
{
    free((void *)search->files.items);
    free(search->sites.items);
    error_free(search->refusal);
}

/* Keeps the first reason why a site cannot be probed. Consumes `error`. */
static void refuse(struct search *search, struct error *error)
{
    if (search->refusal)
        error_free(error);
    else
        search->refusal = error;
}

static struct error *add_site(struct search *search, struct user_site site)
{
    if (!object_file_offset(site.module->object, site.elf_address, &site.file_offset))
        return NULL;
    site.first_bytes = bytes_at_site(&site);
    TRY_ALLOC(VECTOR_PUSH(&search->sites, site));
    return NULL;
}

/* lld packs the segments, so that RELRO ends in the page of the file where the data starts. */
static bool is_shadowed(const struct object *object, uint64_t elf_address, uint64_t file_offset)
{
    const uint64_t page = (uint64_t)getpagesize();

    VECTOR_FOR_EACH (segment, &object->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && segment->p_filesz &&
            segment->p_vaddr - segment->p_offset < elf_address - file_offset &&
            (segment->p_offset + segment->p_filesz - 1) / page == file_offset / page)
            return true;
    return false;
}

static struct error *locate_note(const struct usdt_note *note, struct user_site *site)
{
    const struct object *object = site->module->object;
    uint8_t code[ARCH_LONGEST_INSTRUCTION];

    if (!stepping_is_nop((struct bytes){code, object_read(object, note->address, code, sizeof(code))}))
        return error_new("the note of %s does not point to a nop, so a probe there could corrupt the code; "
                         "probe a function instead",
                         note->name);
    if (!note->semaphore)
        return NULL;
    if (!object_file_offset(object, note->semaphore, &site->semaphore_file_offset))
        return error_new("the semaphore of %s is not in the file, so the kernel cannot raise it; "
                         "probe a function instead",
                         note->name);
    site->semaphore_elf_address = note->semaphore;
    site->semaphore_is_shadowed = is_shadowed(object, note->semaphore, site->semaphore_file_offset);
    return NULL;
}

static struct error *search_notes(struct search *search, const struct module *module)
{
    struct usdt_iterator notes = usdt_notes(module->object);
    const char *provider = search->spec->group;

    for (struct usdt_note note; usdt_notes_next(&notes, &note);) {
        struct user_site site = {.module = module,
                                 .name = note.name,
                                 .elf_address = note.address,
                                 .provider = note.provider,
                                 .arguments = note.arguments};

        if (!name_passes(search->filter, note.name) || (provider && fnmatch(provider, note.provider, 0)))
            continue;

        struct error *error = locate_note(&note, &site);
        if (error)
            refuse(search, error);
        else
            TRY(add_site(search, site));
    }
    return NULL;
}

/* Of the names for one address, the best known comes first. */
static int compare_names(const char *a, const char *b)
{
    return COMPARE(strspn(a, "_"), strspn(b, "_")) ?: COMPARE(strlen(a), strlen(b)) ?: strcmp(a, b);
}

static int by_start(const void *left, const void *right)
{
    const struct user_function *a = left, *b = right;

    return COMPARE(a->start, b->start) ?: compare_names(a->name, b->name);
}

/* Returns CLONE_NONE for a clone that was asked for by its own name, or by a pattern. */
static enum clone_kind relation_to_spec(const struct search *search, const struct user_function *function)
{
    const char *wanted = search->spec->name;
    size_t stem_length;

    if (search->is_pattern)
        return user_function_is_fragment(function) ? CLONE_COLD : CLONE_NONE;
    if (function->is_go || !strcmp(function->name, wanted) || strstr(wanted, " [clone "))
        return CLONE_NONE;
    return clone_kind_of(function->name, &stem_length);
}

static struct error *find_functions(const struct search *search, const struct module *module,
                                    const struct go_table *go, struct user_functions *functions)
{
    struct function_query query = {
        .locator = search->finder->locator,
        .module = module,
        .go = go,
        .filter = search->filter,
        .version = search->spec->version,
        .may_download = search->may_download,
        .names = &search->finder->arena,
    };

    TRY(user_functions_find(&query, functions));
    query.filter = search->fallback;
    if (!functions->count && query.filter.matches)
        TRY(user_functions_find(&query, functions));
    VECTOR_SORT(functions, by_start);
    return NULL;
}

static struct error *search_functions(struct search *search, const struct user_file *file)
{
    AUTO(go_table) struct go_table *go = go_table_new(file->module.object);
    SCOPED(placer) struct placer placer = {.object = file->module.object, .go = go};
    AUTO_VECTOR struct user_functions functions = {0};
    bool resolver_hangs = false, has_part = false;

    TRY(find_functions(search, &file->module, go, &functions));
    VECTOR_FOR_EACH (found, &functions)
        has_part |= relation_to_spec(search, found) == CLONE_PART;
    VECTOR_FOR_EACH (found, &functions) {
        const enum clone_kind relation = relation_to_spec(search, found);
        struct user_function function = *found;
        uint64_t elf_address = 0;

        if ((found > functions.items && found[-1].start == found->start) ||
            (found->is_ifunc && resolver_hangs) || relation == CLONE_PART || relation == CLONE_COLD)
            continue;
        /* An offset is into one body of code. */
        if (relation == CLONE_SPECIALIZED && search->spec->offset)
            continue;

        struct error *error =
            function.is_ifunc ? ifunc_resolve(search->finder->context->proc, file, &function) : NULL;
        resolver_hangs |= error && error->code == ETIME;
        if (error || (error = placer_place(&placer, search->spec, &function, &elf_address))) {
            refuse(search, error);
            continue;
        }
        TRY(add_site(search, (struct user_site){
                                 .module = &file->module,
                                 .name = function.name,
                                 .elf_address = elf_address,
                                 .function_start = function.start,
                                 .function_size = function.size,
                                 .is_at_entry = !search->spec->offset,
                                 .is_in_loop = !search->spec->offset &&
                                               placer_finds_loop(&placer, &function, elf_address),
                                 .is_clone = relation == CLONE_SPECIALIZED,
                                 .has_part = has_part,
                                 .is_go = function.is_go,
                                 .go_uses_registers = function.go_uses_registers,
                             }));
    }
    return NULL;
}

static struct error *search_files(struct search *search)
{
    VECTOR_FOR_EACH (file, &search->files) {
        const struct module *module = &(*file)->module;
        const GElf_Ehdr *header = &module->object->header;

        if (header->e_machine != ARCH_ELF_MACHINE || header->e_ident[EI_CLASS] != ELFCLASS64)
            refuse(search, error_new("%s is not " ARCH_NAME " code; only that can be probed", module->path));
        else if (!object_has_code(module->object))
            refuse(
                search,
                error_new("%s has no code that runs; name the program, and give a debug file with --symbols",
                          module->path));
        else
            TRY(search->spec->kind == PROBE_USDT ? search_notes(search, module)
                                                 : search_functions(search, *file));
    }
    return NULL;
}

/* Since glibc 2.34 these are empty stubs, and musl never had them. */
static bool has_moved_into_libc(const char *library)
{
    const char *bare = library + (has_prefix(library, "lib") ? strlen("lib") : 0);

    return word_is_in("pthread,dl,rt,util,anl", bare, strcspn(bare, "."));
}

static bool has_result(const struct search *search)
{
    return search->sites.count || search->refusal;
}

static struct error *run(struct search *search)
{
    TRY(user_files_find(search->finder, search->spec->library, &search->files));
    TRY(search_files(search));
    if (!has_result(search) && has_moved_into_libc(search->spec->library)) {
        search->files.count = 0;
        TRY(user_files_find(search->finder, "c", &search->files));
        TRY(search_files(search));
    }
    search->may_download = locator_may_download(search->finder->locator);
    return !has_result(search) && search->may_download ? search_files(search) : NULL;
}

static int by_address(const void *left, const void *right)
{
    const struct user_site *a = left, *b = right;

    return COMPARE((uintptr_t)a->module, (uintptr_t)b->module) ?: COMPARE(a->elf_address, b->elf_address) ?: compare_names(a->name, b->name);
}

/* A process that has remapped all of a file's code, as for huge pages, still has the file for its data. */
static struct absence absence_of(const struct search *search)
{
    const struct user_finder *finder = search->finder;

    return finder->absence.pid && process_maps_file(finder->context->proc, finder->absence.pid,
                                                    search->sites.items[0].module)
               ? (struct absence){0}
               : finder->absence;
}

static struct error *find(struct search *search, const struct probe *probe, struct user_sites *sites)
{
    const struct probe_spec *spec = &probe->spec;

    TRY(run(search));
    if (!search->files.count)
        return probe_blame(probe, spec->library_span, user_files_explain(spec->library));
    if (search->refusal && !(search->is_pattern && search->sites.count))
        return probe_blame(probe, spec->name_span, TAKE(search->refusal));
    if (!search->sites.count && !search->is_pattern)
        return probe_blame(probe, spec->name_span,
                           user_advice(search->finder->locator, spec, &search->files));

    /* Several IFUNCs may share an implementation. */
    VECTOR_SORT(&search->sites, by_address);
    VECTOR_FOR_EACH (site, &search->sites)
        if (site == search->sites.items || site[-1].module != site->module ||
            site[-1].elf_address != site->elf_address)
            TRY_ALLOC(VECTOR_PUSH(sites, *site));
    if (search->sites.count)
        user_warnings_add(&search->finder->warnings, spec, &search->sites, absence_of(search));
    return NULL;
}

struct error *user_sites_find(struct user_finder *finder, const struct probe *probe, struct user_sites *sites)
{
    const struct name_filter plain = symbol_filter(probe->spec.name),
                             demangled = demangled_filter(probe->spec.name);
    /* A C++ function may overload one of C, whose symbol would fit any parameter list. */
    const bool has_parameters = strchr(probe->spec.name, '(') && probe->spec.kind != PROBE_USDT;
    SCOPED(search)
    struct search search = {.finder = finder,
                            .spec = &probe->spec,
                            .filter = has_parameters ? demangled : plain,
                            .fallback = has_parameters ? plain : demangled};

    return find(&search, probe, sites);
}

struct error *user_sites_match(struct user_finder *finder, const struct probe *probe,
                               struct name_filter filter, struct user_sites *sites)
{
    SCOPED(search)
    struct search search = {.finder = finder, .spec = &probe->spec, .filter = filter, .is_pattern = true};

    /* No symbol has a colon, so the pattern is for demangled names. */
    if (probe->spec.kind != PROBE_USDT && strstr(probe->spec.name, "::"))
        search.filter = demangling_filter(&filter);
    return find(&search, probe, sites);
}
