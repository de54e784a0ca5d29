#include "probe/sites/user_files.h"

#include <fcntl.h>
#include <limits.h>

#include "base/file.h"
#include "elf/search_path.h"
#include "process/launch.h"
#include "process/mapped_file.h"

/* One library field, looked up for one target. */
struct lookup {
    struct user_finder *finder;
    const char *library;
    char stem[NAME_MAX + 1]; /* "libssl.so" for "ssl"; "" for a path */
    uint32_t pid;
    int root;
    char path[PATH_MAX]; /* of the file or program of that name, as /proc would show it; or "" */
    ino_t inode;         /* of that file, for when its path is not as the target has it; or 0 */
    struct user_file_list *found;
    bool is_found;
};

void user_finder_deinit(struct user_finder *finder)
{
    VECTOR_FOR_EACH (file, &finder->opened)
        locator_forget(finder->locator, &(*file)->module);
    VECTOR_FOR_EACH (file, &finder->opened) {
        object_free((*file)->module.object);
        free(*file);
    }
    free((void *)finder->opened.items);
    roots_deinit(&finder->roots);
    arena_deinit(&finder->arena);
    text_deinit(&finder->warnings);
}

static struct user_file *find_same_file(const struct user_file_list *list, const struct stat *status)
{
    VECTOR_FOR_EACH (file, list) {
        const struct stat *known = &(*file)->module.object->status;

        if (known->st_dev == status->st_dev && known->st_ino == status->st_ino)
            return *file;
    }
    return NULL;
}

/* Takes over `object`, unless that file is open already: then it is freed. */
static struct error *adopt_object(struct lookup *lookup, struct object *object, const char *path,
                                  struct user_file **result)
{
    AUTO(object) struct object *owned = object;
    struct user_finder *finder = lookup->finder;
    char resolved[PATH_MAX];

    if ((*result = find_same_file(&finder->opened, &owned->status)))
        return NULL;
    path = arena_string(&finder->arena, lookup->root < 0 && realpath(path, resolved) ? resolved : path);
    TRY_ALLOC(path && VECTOR_RESERVE(&finder->opened, finder->opened.count + 1));
    TRY_ALLOC(*result = calloc(1, sizeof(**result)));
    (*result)->module = (struct module){
        .path = path, .name = path_base_name(path), .build_id = owned->build_id, .root = lookup->root};
    (*result)->module.object = TAKE(owned);
    finder->opened.items[finder->opened.count++] = *result;
    return NULL;
}

static struct error *add_found(struct lookup *lookup, struct user_file *file)
{
    lookup->is_found = true;
    if (!find_same_file(lookup->found, &file->module.object->status))
        TRY_ALLOC(VECTOR_PUSH(lookup->found, file));
    return NULL;
}

/* Takes over `object`, which was opened by a path, or is NULL. */
static struct error *add_object(struct lookup *lookup, struct object *object)
{
    struct user_file *file;

    if (!object)
        return NULL;
    TRY(adopt_object(lookup, object, object->path, &file));
    return add_found(lookup, file);
}

static bool has_name(const struct lookup *lookup, const char *file_name)
{
    if (!lookup->stem[0])
        return false;
    if (has_prefix(file_name, "ld-musl-") && !strcmp(lookup->stem, "libc.so"))
        return true;
    return !strcmp(file_name, lookup->library) || library_has_stem(file_name, lookup->stem);
}

/* A file's own name may differ from the one it is loaded by: libc-2.31.so is libc.so.6. */
static bool may_have_soname(const struct lookup *lookup, const char *file_name)
{
    return lookup->stem[0] && !strncmp(file_name, lookup->stem, strcspn(lookup->stem, ".-"));
}

static struct object *open_mapped(int proc, const struct mapping_record *record)
{
    struct object *object = NULL;

    for (enum file_route route = 0; route < FILE_ROUTE_COUNT && !object; route++) {
        const int fd = mapped_file_open(proc, record, route);

        if (fd >= 0)
            error_free(object_from_fd(fd, &object));
    }
    return object;
}

static struct error *consider_mapping(void *context, const struct mapping_record *shown)
{
    struct lookup *lookup = context;
    struct mapping_record record = *shown;
    struct user_file *file;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%.*s", (int)mapped_file_path_length(shown->path), shown->path);
    record.path = path;

    const bool is_wanted =
        has_name(lookup, path_base_name(path)) || !strcmp(path, lookup->path) ||
        (shown->inode == lookup->inode && !strcmp(path_base_name(path), path_base_name(lookup->path)));
    if (!mapped_file_exists(shown->path) || !(is_wanted || may_have_soname(lookup, path_base_name(path))))
        return NULL;

    AUTO(object) struct object *object = open_mapped(lookup->finder->context->proc, &record);
    if (!object || !(is_wanted || has_name(lookup, object_soname(object))))
        return NULL;
    TRY(adopt_object(lookup, TAKE(object), path, &file));
    if (object_load_bias(file->module.object, record.file_offset, record.start, &file->bias))
        file->tid = record.tid;
    return add_found(lookup, file);
}

/* Follows the links in `path` as the target would. A file that has been deleted still has a directory. */
static void resolve_path(struct lookup *lookup, const char *path)
{
    AUTO_CLOSE int fd = file_open_regular_in_root(lookup->root, path);
    struct stat status;
    AUTO_FREE char *directory = strndup(path, (size_t)(path_base_name(path) - path));
    AUTO_FREE char *real_directory = directory && lookup->root < 0 ? realpath(directory, NULL) : NULL;
    char link[32];

    if (fd < 0 ? !stat(path, &status) : !fstat(fd, &status))
        lookup->inode = status.st_ino;
    snprintf(link, sizeof(link), "self/fd/%d", fd);
    if (fd < 0 || readlinkat(lookup->finder->context->proc, link, lookup->path, sizeof(lookup->path) - 1) < 0)
        snprintf(lookup->path, sizeof(lookup->path), "%s%s", real_directory ?: "",
                 real_directory ? strrchr(path, '/') : path);
}

static struct error *find_by_path(struct lookup *lookup)
{
    if (lookup->library[0] == '/')
        TRY(add_object(lookup, object_try_open(lookup->root, lookup->library)));
    if (lookup->is_found)
        return NULL;
    lookup->root = -1;
    return add_object(lookup, object_try_open(-1, lookup->library));
}

/* The loader, which can be run as a program, has no interpreter either. */
static bool is_static(const struct object *program)
{
    return !object_segment(program, PT_INTERP) && !object_soname(program)[0];
}

static void note_absence(const struct lookup *lookup, const char *static_program)
{
    struct user_finder *finder = lookup->finder;

    if (!finder->absence.pid && !finder->absence.static_program)
        finder->absence = (struct absence){
            lookup->pid, static_program ? arena_string(&finder->arena, static_program) : NULL};
}

static struct error *find_unmapped(struct lookup *lookup, const struct launch *launch, const char *on_path)
{
    const struct load_environment environment = {lookup->root, launch->preload, launch->library_path};
    SCOPED(load_list) struct load_list list = {0};

    if (!lookup->stem[0]) {
        note_absence(lookup, NULL);
        return find_by_path(lookup);
    }
    TRY(load_list_init(&list, environment, launch->program));

    VECTOR_FOR_EACH (file, &list.files) {
        if (has_name(lookup, path_base_name(file->name)) ||
            has_name(lookup, path_base_name(file->object->path))) {
            TRY(add_object(lookup, TAKE(file->object)));
        }
    }
    if (lookup->is_found)
        return NULL;
    TRY(add_object(lookup, load_list_search(&list, lookup->stem)));
    note_absence(lookup, lookup->is_found && list.files.count && is_static(list.files.items[0].object)
                             ? launch->program
                             : NULL);
    return on_path ? add_object(lookup, object_try_open(lookup->root, on_path)) : NULL;
}

/* `pid` is 0 for the command, or for the host if there is none. */
static struct error *find_for(struct user_finder *finder, uint32_t pid, const char *library,
                              struct user_file_list *found)
{
    const struct user_context *context = finder->context;
    struct lookup lookup = {.finder = finder, .library = library, .pid = pid, .found = found};
    SCOPED(launch) struct launch launch = {0};
    AUTO_FREE char *on_path = NULL;

    lookup.root = pid ? roots_hold(&finder->roots, context->proc, pid) : -1;
    TRY(pid ? launch_of_process(&launch, context->proc, pid) : launch_of_command(&launch, context->command));
    if (!strchr(library, '/')) {
        const bool is_whole = has_prefix(library, "lib") || has_prefix(library, "ld-");

        snprintf(lookup.stem, sizeof(lookup.stem), "%s%s%s", is_whole ? "" : "lib", library,
                 strstr(library, ".so") ? "" : ".so");
        on_path = search_directories(lookup.root, launch.path, library);
    }
    if (pid) {
        if (on_path || !lookup.stem[0])
            resolve_path(&lookup, on_path ?: library);
        TRY(procfs_visit_mappings(context->proc, pid, consider_mapping, &lookup));
    }
    return lookup.is_found ? NULL : find_unmapped(&lookup, &launch, on_path);
}

struct error *user_files_find(struct user_finder *finder, const char *library, struct user_file_list *found)
{
    finder->absence = (struct absence){0};
    VECTOR_FOR_EACH (pid, &finder->context->pids)
        TRY(find_for(finder, *pid, library, found));
    /* It is usual for only some of a group's processes to have a library. */
    VECTOR_FOR_EACH (file, found)
        if ((*file)->tid)
            finder->absence = (struct absence){0};
    return finder->context->pids.count ? NULL : find_for(finder, 0, library, found);
}

struct error *user_files_explain(const char *library)
{
    AUTO(object) struct object *object = NULL;

    if (strchr(library, '/'))
        return error_advise(object_open(library, &object) ?: error_new("cannot open %s", library),
                            "name a compiled program or library");

    AUTO_FREE char *on_path = search_directories(-1, getenv("PATH"), library);
    if (on_path && !(object = object_try_open(-1, on_path)))
        return error_new("%s is not an ELF file; if it is a script, probe its interpreter", on_path);
    return error_new("found no library or program called %s; give its path, such as ./%s", library, library);
}
