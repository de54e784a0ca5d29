#include "symbols/split_files.h"

#include <limits.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "elf/elf_symbols.h"
#include "symbols/debug_file.h"

/* Any number of skeletons can name one costly file. A real unit takes about 10 KiB. */
#define MAX_WORK (UINT64_C(1) << 30)

#define AMBIGUOUS_SIZE UINTPTR_MAX /* the symbols at one address disagree */

/* The search for one unit. */
struct search {
    struct split_files *files;
    const struct die *skeleton;
    struct split_unit *result;
    const char *stale_dwo; /* the path of a file with the right name, and not the unit */
    bool lacked_memory;
};

void split_files_deinit(struct split_files *files)
{
    VECTOR_FOR_EACH (info, &files->opened) {
        debug_info_deinit(*info);
        free(*info);
    }
    VECTOR_FOR_EACH (package, &files->packages)
        object_free(*package);
    free((void *)files->opened.items);
    free((void *)files->packages.items);
    map_deinit(&files->dwo_files);
    map_deinit(&files->function_sizes);
    arena_deinit(&files->arena);
}

/* Adds to the files' `size` or `work`. False once either is too much. */
static bool spend(struct split_files *files, uint64_t *account, uint64_t bytes)
{
    AUTO(error) struct error *error = memory_check_growth(*account, *account + bytes);

    *account += bytes;
    files->is_spent |= error || files->work > MAX_WORK;
    return !files->is_spent;
}

/* Only units that share their bytes can add up to more than their files. False once they do by far. */
static bool take(struct split_files *files, const struct dwarf_unit *unit)
{
    uint64_t loaded = files->size + files->object->cache->budget.spent;

    VECTOR_FOR_EACH (package, &files->packages)
        loaded += (*package)->cache->budget.spent;
    files->taken += unit->end - unit->root + unit->info->header_bytes_read + unit->info->abbrev_bytes_read;
    files->is_spent |= files->taken > READ_BUDGET_BASE + 2 * loaded;
    return !files->is_spent;
}

static void read_function_sizes(struct split_files *files)
{
    struct elf_symbol_iterator symbols = elf_symbols(files->object, ELF_SYMTAB);

    for (struct elf_symbol symbol; !files->is_spent && elf_symbols_next(&symbols, &symbol);) {
        if (symbol.type != STT_FUNC || !symbol.value || !symbol.size)
            continue;

        const uintptr_t known = (uintptr_t)map_get(&files->function_sizes, symbol.value);
        const uintptr_t size = known && known != symbol.size ? AMBIGUOUS_SIZE : symbol.size;
        files->is_spent = !map_put(&files->function_sizes, symbol.value, (void *)size);
    }
}

/*
 * clang's DWO id is a hash of names and types, so it mostly outlasts an edit and a rebuild. The new unit
 * would put its inlined calls at the wrong places in the old code.
 */
static bool fits_symbols(struct split_files *files, const struct die *root)
{
    if (!files->tried_symbols)
        read_function_sizes(files);
    files->tried_symbols = true;
    for (struct die_walk walk = {.die = *root}; die_walk_next(&walk);) {
        uint64_t start, size;

        if (die_tag(&walk.die) != DW_TAG_subprogram || !die_address(&walk.die, DW_AT_low_pc, &start) ||
            !die_number(&walk.die, DW_AT_high_pc, &size))
            continue;

        const uintptr_t known = (uintptr_t)map_get(&files->function_sizes, start);
        if (known && known != AMBIGUOUS_SIZE && size && size != known)
            return false;
    }
    return true;
}

/* `path` is that of the file that they are from. */
static bool try_sections(struct search *search, const struct split_sections *sections, const char *path)
{
    struct split_files *files = search->files;
    AUTO_FREE struct debug_info *info = malloc(sizeof(*info));

    if (!info)
        return false;

    struct die *root = &search->result->root;
    const bool has_unit = split_unit_open(search->skeleton, sections, info, root);
    if (!spend(files, &files->work, info->header_bytes_read + info->abbrev_bytes_read) || !has_unit ||
        !take(files, root->unit) || !fits_symbols(files, root) || !VECTOR_PUSH(&files->opened, TAKE(info))) {
        debug_info_deinit(info);
        return false;
    }
    search->result->sections = *sections;
    search->result->sections.dwo_id = search->skeleton->unit->dwo_id;
    supplied_note_use(locator_supplied(files->locator), path);
    return true;
}

static bool try_bundle(struct search *search)
{
    const struct object *object = search->files->object;
    struct split_sections sections;
    const bool has_unit = split_sections_in_bundle(object, search->skeleton->unit->dwo_id, &sections);

    search->lacked_memory = !has_unit && object->cache->budget.has_refused &&
                            object_section_named(object, SPLIT_BUNDLE_SECTION, NULL);
    return has_unit && try_sections(search, &sections, "");
}

static uint64_t inode_key(const struct object *object)
{
    return hash_word(object->status.st_dev) ^ object->status.st_ino;
}

/* Takes over `object`, which may be NULL. `name` is what the program's own package would be called. */
static void add_package(struct split_files *files, struct object *object, const char *name)
{
    AUTO(object) struct object *owned = object;

    if (owned && !files->stale_package && !strcmp(path_base_name(owned->path), name))
        files->stale_package = arena_string(&files->arena, owned->path);
    if (!owned || !object_is_package(owned))
        return;
    VECTOR_FOR_EACH (known, &files->packages)
        if (inode_key(*known) == inode_key(owned))
            return;
    files->is_spent |= !VECTOR_PUSH(&files->packages, TAKE(owned));
}

/* Adds the packages that are named after the first `length` bytes of `stem`. `beside` may be NULL. */
static void add_packages(struct split_files *files, const struct object *beside, const char *stem,
                         size_t length)
{
    const int roots[] = {files->module->root, -1};
    const char *name = arena_printf(&files->arena, "%.*s.dwp", (int)length, stem), *path;

    for (size_t cursor = 0;
         name && (path = supplied_next_split(locator_supplied(files->locator), name, &cursor));)
        add_package(files, object_try_open(-1, path), name);
    for (size_t i = files->module->root < 0; name && beside && i < ARRAY_SIZE(roots); i++)
        add_package(files, debug_file_by_path(roots[i], files->module, beside, name), name);
}

static void find_packages(struct split_files *files)
{
    const struct object *file;
    char resolved[PATH_MAX];

    add_packages(files, NULL, files->module->name, strlen(files->module->name));
    for (size_t i = 0; (file = locator_local_file(files->locator, files->module, i)); i++) {
        const char *path = file->path ?: files->module->path;
        const char *name =
            path_base_name(file->path && !file->is_foreign && realpath(path, resolved) ? resolved : path);

        add_packages(files, file, name, strlen(name));
        if (path_ends_with(name, ".debug"))
            add_packages(files, file, name, strlen(name) - strlen(".debug"));
    }
}

static bool try_packages(struct search *search)
{
    struct split_files *files = search->files;
    struct split_sections sections;

    if (!files->tried_packages)
        find_packages(files);
    files->tried_packages = true;
    VECTOR_FOR_EACH (package, &files->packages) {
        if (split_sections_in_package(*package, search->skeleton->unit->dwo_id, &sections) &&
            try_sections(search, &sections, (*package)->path))
            return true;
        search->lacked_memory |= (*package)->cache->budget.has_refused;
    }
    return false;
}

/* A program may have more .dwo files than we may have descriptors, so none stays open. */
static const struct split_sections *copy_dwo(struct search *search, const struct object *dwo)
{
    struct split_files *files = search->files;
    struct split_sections *copy = map_get(&files->dwo_files, inode_key(dwo));

    if (!spend(files, &files->work, dwo->cache->budget.spent) || copy)
        return copy;

    struct split_sections sections = split_sections_of_dwo(dwo);
    search->lacked_memory |= dwo->cache->budget.has_refused;
    for (struct bytes *part = sections.parts; part < sections.parts + SPLIT_PART_COUNT; part++)
        if (!spend(files, &files->size, part->size) ||
            !(part->data = arena_copy(&files->arena, part->data, part->size)))
            return NULL;
    copy = arena_copy(&files->arena, &sections, sizeof(sections));
    return copy && map_put(&files->dwo_files, inode_key(dwo), copy) ? copy : NULL;
}

/* Takes over `object`, which may be NULL. */
static bool try_dwo(struct search *search, struct object *object, const char *name)
{
    AUTO(object) struct object *dwo = object;
    const struct split_sections *sections = dwo && !object_is_package(dwo) ? copy_dwo(search, dwo) : NULL;

    if (sections && try_sections(search, sections, dwo->path))
        return true;
    if (sections && !search->stale_dwo && !search->files->problem && !strcmp(path_base_name(dwo->path), name))
        search->stale_dwo = arena_string(&search->files->arena, dwo->path);
    return false;
}

/* `built` is where the compiler wrote it. A build tree that has moved has it relative to the program. */
static bool try_dwo_files(struct search *search, const char *built, const char *dwo_name)
{
    const struct split_files *files = search->files;
    const int roots[] = {files->module->root, -1};
    const char *name = path_base_name(dwo_name), *const places[] = {built, dwo_name, name}, *path;

    for (size_t cursor = 0; (path = supplied_next_split(locator_supplied(files->locator), name, &cursor));)
        if (try_dwo(search, object_try_open(-1, path), name))
            return true;
    for (size_t i = files->module->root < 0; i < ARRAY_SIZE(roots); i++)
        for (size_t j = 0; j < ARRAY_SIZE(places); j++)
            if (try_dwo(search, debug_file_by_path(roots[i], files->module, files->object, places[j]), name))
                return true;
    return false;
}

static const char *describe_problem(const struct search *search, const char *built)
{
    struct split_files *files = search->files;
    const char *stale = search->stale_dwo ?: files->stale_package;

    if (search->lacked_memory || files->is_spent)
        return SPLIT_TOO_LARGE;
    if (stale)
        return arena_printf(&files->arena,
                            "%s is damaged or from another build; give the right one with --symbols", stale);
    return arena_printf(&files->arena,
                        "%s was not found; give it, its directory or a .dwp file with --symbols", built);
}

bool split_files_find(struct split_files *files, const struct die *skeleton, struct split_unit *result)
{
    const char *name = skeleton_dwo_name(skeleton), *directory = die_string(skeleton, DW_AT_comp_dir);
    struct search search = {.files = files, .skeleton = skeleton, .result = result};
    char built[PATH_MAX];

    *result = (struct split_unit){0};
    if (*name == '/' || !directory)
        snprintf(built, sizeof(built), "%s", name);
    else
        snprintf(built, sizeof(built), "%s/%s", directory, name);
    if (!files->is_spent &&
        (try_bundle(&search) || try_packages(&search) || try_dwo_files(&search, built, name)))
        return true;
    files->problem = files->problem ?: describe_problem(&search, built) ?: "out of memory";
    return false;
}
