#include "symbols/locator.h"

#include <limits.h>

#include "base/file.h"
#include "base/interner.h"
#include "base/map.h"
#include "base/memory.h"
#include "dwarf/file.h"
#include "dwarf/sections.h"
#include "elf/code_segments.h"
#include "elf/identity.h"
#include "symbols/debug_file.h"

#define MAX_WARNINGS 16

/* How far the search for a module's files has gone. */
enum stage {
    STAGE_SUPPLIED, /* supplied, or its own */
    STAGE_INSTALLED,
    STAGE_DOWNLOADED,
};

struct search {
    const struct module *module;
    enum stage stage;
    struct object_list files;
    size_t supplied_count; /* how many of `files`, from the first, were supplied */
    struct object *program;
    struct object_list opened; /* for this module alone */
};

/* A file of DWARF that several modules may share. */
struct alternate {
    struct object *object;
    struct map users; /* a set of modules */
};

/* A module that was read only in part. */
struct oversized {
    char name[NAME_MAX + 1]; /* "" if there is none */
    bool met_memory_limit;   /* and not its own budget */
};

struct locator {
    struct supplied *supplied;
    struct downloader *downloader; /* NULL if there is to be none */
    struct map searches;           /* by module */
    VECTOR(struct alternate) alternates;
    uint64_t max_memory;
    struct oversized oversized; /* the first among the modules that have been forgotten */
    struct interner warnings;   /* about files that do not fit, or are missing */
};

struct error *locator_new(const struct locator_options *options, struct locator **result)
{
    AUTO(locator) struct locator *locator = calloc(1, sizeof(*locator));

    TRY_ALLOC(locator);
    TRY(supplied_open(&options->supplied, &locator->supplied));
    locator->downloader = options->debuginfod ? downloader_new(options->progress) : NULL;
    locator->max_memory = options->max_memory;
    *result = TAKE(locator);
    return NULL;
}

static void search_free(struct search *search)
{
    if (!search)
        return;
    VECTOR_FOR_EACH (object, &search->opened)
        object_free(*object);
    free((void *)search->opened.items);
    free((void *)search->files.items);
    free(search);
}

static void alternate_deinit(struct alternate *alternate)
{
    object_free(alternate->object);
    map_deinit(&alternate->users);
}

void locator_free(struct locator *locator)
{
    if (!locator)
        return;
    MAP_FOR_EACH (slot, &locator->searches)
        search_free(slot->value);
    map_deinit(&locator->searches);
    supplied_free(locator->supplied);
    VECTOR_FOR_EACH (alternate, &locator->alternates)
        alternate_deinit(alternate);
    free(locator->alternates.items);
    downloader_free(locator->downloader);
    interner_deinit(&locator->warnings);
    free(locator);
}

/* Fills in `first`, unless it has a name already, if one of the module's files exceeded a memory limit. */
static void find_oversized(const struct search *search, struct oversized *first)
{
    VECTOR_FOR_EACH (file, &search->files) {
        const struct read_budget *budget = &(*file)->cache->budget;

        if (first->name[0] || !budget->has_refused)
            continue;
        snprintf(first->name, sizeof(first->name), "%s", search->module->name);
        first->met_memory_limit = budget->beyond_memory_limit;
    }
}

void locator_forget(struct locator *locator, const struct module *module)
{
    struct search *search = map_remove(&locator->searches, (uintptr_t)module);

    if (search)
        find_oversized(search, &locator->oversized);
    for (size_t i = 0; search && i < search->supplied_count; i++)
        supplied_unref(locator->supplied, search->files.items[i]);
    search_free(search);
    for (size_t i = locator->alternates.count; i-- > 0;) {
        struct alternate *alternate = &locator->alternates.items[i];

        map_remove(&alternate->users, (uintptr_t)module);
        if (alternate->users.count)
            continue;
        alternate_deinit(alternate);
        *alternate = locator->alternates.items[--locator->alternates.count];
    }
}

struct supplied *locator_supplied(const struct locator *locator)
{
    return locator->supplied;
}

bool locator_may_download(const struct locator *locator)
{
    return locator->downloader && !downloader_error(locator->downloader);
}

/* Where memory runs out here, a module simply has fewer files. */
static struct search *search_for(struct locator *locator, const struct module *module)
{
    struct search *search = map_get(&locator->searches, (uintptr_t)module);
    if (search)
        return search;

    search = calloc(1, sizeof(*search));
    if (!search || !map_put(&locator->searches, (uintptr_t)module, search)) {
        free(search);
        return NULL;
    }
    search->module = module;
    error_free(supplied_match(locator->supplied, module, &search->files));
    search->supplied_count = search->files.count;
    if (module->object && object_is_intact(module->object) && VECTOR_PUSH(&search->files, module->object))
        search->program = module->object;
    VECTOR_FOR_EACH (file, &search->files)
        if (!search->program && object_has_code(*file))
            search->program = *file;
    return search;
}

/* Takes over `object`, which may be NULL. True if it is one of the module's files now. */
static bool add_file(struct search *search, struct object *object)
{
    AUTO(object) struct object *owned = object;

    if (!owned || (search->program && !object_is_same_program(search->program, owned)))
        return false;
    return VECTOR_PUSH(&search->opened, owned) && VECTOR_PUSH(&search->files, TAKE(owned));
}

static struct object *installed_by_id(int root, const struct build_id *id)
{
    return debug_file_by_build_id(root, SYSTEM_DEBUG_DIRECTORY, id, FILE_DEBUG_INFO);
}

static bool add_by_debuglink(struct search *search, int root, const struct object *program, const char *path)
{
    char whole_path[PATH_MAX];

    if (path[0] != '/' && realpath(path, whole_path))
        path = whole_path;
    return add_file(search, debug_file_by_debuglink(root, program, path));
}

static void find_installed(const struct module *module, struct search *search)
{
    const int roots[] = {module->root, -1};
    const size_t first_root = module->root < 0;

    for (size_t i = first_root; i < ARRAY_SIZE(roots); i++)
        if (add_file(search, installed_by_id(roots[i], &module->build_id)))
            return;
    for (size_t i = first_root; i < ARRAY_SIZE(roots) && module->object; i++)
        if (add_by_debuglink(search, roots[i], module->object, module->path))
            return;
    for (size_t i = 0; i < search->supplied_count; i++)
        if (add_by_debuglink(search, -1, search->files.items[i], search->files.items[i]->path))
            return;
}

static bool has_dwarf(const struct search *search)
{
    VECTOR_FOR_EACH (file, &search->files)
        if (object_has_dwarf(*file))
            return true;
    return false;
}

static void download(struct locator *locator, const struct module *module, struct search *search)
{
    const struct identity identity = module_identity(module);
    const struct build_id id = identity_store_id(&identity);

    if (!module->special) /* the kernel's code is on no server */
        add_file(search, downloader_fetch(locator->downloader, &id, module->name));
}

static struct object *file_at(struct locator *locator, const struct module *module, size_t index,
                              enum stage furthest)
{
    struct search *search = search_for(locator, module);

    while (search && index >= search->files.count && search->stage < furthest) {
        if (++search->stage == STAGE_INSTALLED)
            find_installed(module, search);
        else if (locator->downloader && !has_dwarf(search))
            download(locator, module, search);
    }
    return search && index < search->files.count ? search->files.items[index] : NULL;
}

struct object *locator_file(struct locator *locator, const struct module *module, size_t index)
{
    return file_at(locator, module, index, STAGE_DOWNLOADED);
}

struct object *locator_local_file(struct locator *locator, const struct module *module, size_t index)
{
    return file_at(locator, module, index, STAGE_INSTALLED);
}

struct object *locator_program(struct locator *locator, const struct module *module)
{
    const struct search *search = search_for(locator, module);

    return search ? search->program : NULL;
}

void *locator_open_table(struct locator *locator, const struct module *module,
                         void *(*open)(const struct object *file))
{
    const struct object *file = locator_program(locator, module);
    void *table = NULL;

    if (file)
        return open(file);
    for (size_t i = 0; !table && (file = locator_file(locator, module, i)); i++)
        table = open(file);
    return table;
}

static struct object *alternate_by_path(int root, const struct module *module, const struct object *referrer,
                                        const struct dwarf_altlink *link)
{
    AUTO(object) struct object *object = debug_file_by_path(root, module, referrer, link->path);

    return object && build_id_matches(&object->build_id, &link->id) ? TAKE(object) : NULL;
}

static struct alternate *open_alternate(struct locator *locator, const struct module *module,
                                        const struct object *referrer, const struct dwarf_altlink *link)
{
    const int roots[] = {module->root, -1};
    AUTO(object) struct object *found = NULL;

    VECTOR_FOR_EACH (alternate, &locator->alternates)
        if (build_id_matches(&alternate->object->build_id, &link->id))
            return alternate;
    for (size_t i = module->root < 0; i < ARRAY_SIZE(roots) && !found; i++)
        found = installed_by_id(roots[i], &link->id) ?: alternate_by_path(roots[i], module, referrer, link);
    if (!found && locator->downloader)
        found = downloader_fetch(locator->downloader, &link->id, module->name);
    if (!found || !VECTOR_PUSH(&locator->alternates, (struct alternate){.object = TAKE(found)}))
        return NULL;
    return &locator->alternates.items[locator->alternates.count - 1];
}

struct object *locator_alternate(struct locator *locator, const struct module *module,
                                 const struct object *referrer)
{
    const struct dwarf_altlink link = object_dwarf_altlink(referrer);
    if (!link.id.size)
        return NULL;

    struct object *supplied = supplied_find(locator->supplied, &link.id);
    if (supplied)
        return supplied;

    struct alternate *alternate = open_alternate(locator, module, referrer, &link);
    return alternate && map_put(&alternate->users, (uintptr_t)module, (void *)module) ? alternate->object
                                                                                      : NULL;
}

bool locator_open_dwarf(struct locator *locator, const struct module *module, const struct object *object,
                        struct dwarf_file *file, struct spans *units)
{
    if (!dwarf_file_init(file, object))
        return false;
    dwarf_file_set_alternate(file, locator_alternate(locator, module, object));
    return dwarf_index_units(file, units) && units->count;
}

const char *locator_module_name(struct locator *locator, const struct module *module)
{
    const struct search *search = search_for(locator, module);
    if (module->path[0] || !search || !search->supplied_count)
        return module->name;

    /* In a directory laid out by build id, the file's name says less than the id. */
    const struct object *file = search->program ?: search->files.items[0];
    const char *path = file ? file->path : NULL;
    return !path || strstr(path, build_id_format(&module->build_id).hex + 2) ? module->name
                                                                             : path_base_name(path);
}

void locator_note_mismatch(struct locator *locator, const struct module *module)
{
    const struct object *file = locator_file(locator, module, 0);
    const struct identity identity = module_identity(module);
    SCOPED(text) struct text line = {0};

    if (!file || locator->warnings.entries.count == MAX_WARNINGS)
        return;
    text_append_escaped(&line, file->path ?: "debuginfod's file");
    text_printf(
        &line,
        " (%s) was not used: the return addresses do not follow calls in it, so the file that ran was "
        "patched or is another program; give that file too, with --symbols\n",
        identity_format(&identity).text);
    interner_string(&locator->warnings, text_string(&line));
}

void locator_note_lost_inlines(struct locator *locator, const struct module *module, const char *problem)
{
    SCOPED(text) struct text line = {0};

    if (locator->warnings.entries.count == MAX_WARNINGS)
        return;
    text_append(&line, "inlined frames of ");
    text_append_escaped(&line, locator_module_name(locator, module));
    text_append(&line, " are left out: ");
    text_append_escaped(&line, problem);
    text_append(&line, "\n");
    interner_string(&locator->warnings, text_string(&line));
}

void locator_warnings(const struct locator *locator, bool after_run, struct text *lines)
{
    struct oversized oversized = locator->oversized;

    supplied_warnings(locator->supplied, after_run, lines);
    VECTOR_FOR_EACH (line, &locator->warnings.entries)
        text_append(lines, line->bytes);
    MAP_FOR_EACH (slot, &locator->searches)
        find_oversized(slot->value, &oversized);
    if (after_run && oversized.name[0]) {
        const struct memory_limit limit = memory_limit();
        const char *rss_limit = limit.size < locator->max_memory ? "`ulimit -m`" : "--max-memory";

        text_append(lines, "parts of ");
        text_append_escaped(lines, oversized.name);
        text_append(lines, " would take too much memory and were left out; ");
        if (oversized.met_memory_limit)
            text_printf(lines, "raise %s\n", limit.name ?: rss_limit);
        else
            text_append(lines, "see LIMITS in wholestack-symbols(7)\n");
    }
    if (locator->downloader && downloader_error(locator->downloader))
        text_printf(lines, "gave up on debuginfod: %s\n", downloader_error(locator->downloader));
}
