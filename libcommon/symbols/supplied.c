#include "symbols/supplied.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/arena.h"
#include "base/file.h"
#include "dwarf/split.h"
#include "elf/code_segments.h"
#include "elf/identity.h"
#include "elf/search_path.h"
#include "symbols/debug_file.h"

#define MAX_DIRECTORY_DEPTH 8

enum outcome {
    UNMATCHED,
    MATCHED,
    OTHER_CODE, /* has a module's build id, and is another program */
    AMBIGUOUS,  /* the same, between supplied files, with no code to judge by */
};

struct file {
    const char *path;
    struct identity identity;
    struct object *object; /* NULL, for a file found in a directory, while nobody uses it */
    size_t users;
    bool was_named;         /* on the command line */
    const char *split_name; /* its base name if it is a .dwo or .dwp file, which has no build id; else NULL */
    enum outcome outcome;
    const char
        *same_name_hint; /* the name and id of a file in the run that has the same name, and another id */
};

struct supplied {
    VECTOR(struct file) files;
    struct path_list named_directories;
    struct path_list directories; /* those, and the ones below them that are laid out by build id */
    struct arena arena;
};

/* Takes over `object`. Only a file that the user named stays open, since a directory may hold thousands. */
static struct error *add_file(struct supplied *supplied, struct object *object, bool was_named)
{
    AUTO(object) struct object *owned = object;
    const char *path = arena_string(&supplied->arena, object->path);
    const struct identity identity = object_identity(object);
    const char *split_name = path && object_is_split_dwarf(object) ? path_base_name(path) : NULL;

    TRY_ALLOC(path &&
              VECTOR_PUSH(&supplied->files, (struct file){path, identity, was_named ? TAKE(owned) : NULL,
                                                          .was_named = was_named, .split_name = split_name}));
    return NULL;
}

/* Such a tree is looked up by id and never scanned, since it may be huge. */
static bool is_build_id_tree(const char *name)
{
    return !strcmp(name, ".build-id") || !strcmp(name, "buildid");
}

static struct error *scan_directory(struct supplied *supplied, const char *path, int depth)
{
    AUTO(directory) DIR *directory = file_open_directory(AT_FDCWD, path);

    if (!directory)
        return depth ? NULL : error_errno(errno, "%s", path);
    /* A tree right below the named directory is found from there. */
    if (!depth || (depth > 1 && is_build_id_tree(path_base_name(path))))
        TRY_ALLOC((path = arena_string(&supplied->arena, path)) && VECTOR_PUSH(&supplied->directories, path));
    if (is_build_id_tree(path_base_name(path)))
        return NULL;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char child[PATH_MAX];
        struct stat status;

        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
            !strcmp(entry->d_name, STORE_STAGING_DIRECTORY) ||
            snprintf(child, sizeof(child), "%s/%s", path, entry->d_name) >= PATH_MAX || lstat(child, &status))
            continue;
        if (S_ISDIR(status.st_mode) && depth < MAX_DIRECTORY_DEPTH)
            TRY(scan_directory(supplied, child, depth + 1));

        struct object *object = S_ISDIR(status.st_mode) ? NULL : object_try_open(-1, child);
        if (object)
            TRY(add_file(supplied, object, false));
    }
    return NULL;
}

static struct error *add_directory(struct supplied *supplied, const char *path)
{
    size_t length = strlen(path);

    while (length > 1 && path[length - 1] == '/')
        length--;
    TRY_ALLOC(path = arena_copy(&supplied->arena, path, length));
    TRY_ALLOC(VECTOR_PUSH(&supplied->named_directories, path));
    return scan_directory(supplied, path, 0);
}

static struct error *add_path(struct supplied *supplied, const char *path)
{
    AUTO_FREE char *found = NULL;
    struct object *object;
    struct stat status;
    const bool exists = !stat(path, &status);

    if (exists && S_ISDIR(status.st_mode))
        return add_directory(supplied, path);
    if (!exists && !strchr(path, '/')) {
        found = search_loader_cache(-1, path, false) ?: search_directories(-1, getenv("PATH"), path);
        if (!found)
            return error_new("%s: not in this directory, in the loader's cache or on PATH", path);
    }
    TRY(object_open(found ?: path, &object));
    return add_file(supplied, object, true);
}

struct error *supplied_open(const struct path_list *paths, struct supplied **result)
{
    AUTO(supplied) struct supplied *supplied = calloc(1, sizeof(*supplied));

    TRY_ALLOC(supplied);
    VECTOR_FOR_EACH (path, paths) {
        struct error *error = add_path(supplied, *path);

        if (error && error->code && error->code != ENOENT)
            return error_context(error, "--symbols");
        if (error)
            return error_advise(error_context(error, "--symbols"),
                                "name a program, a library, a debug file or a directory of them");
    }
    *result = TAKE(supplied);
    return NULL;
}

void supplied_free(struct supplied *supplied)
{
    if (!supplied)
        return;
    VECTOR_FOR_EACH (file, &supplied->files)
        object_free(file->object);
    free(supplied->files.items);
    free((void *)supplied->named_directories.items);
    free((void *)supplied->directories.items);
    arena_deinit(&supplied->arena);
    free(supplied);
}

static bool has_path(const struct supplied *supplied, const char *path)
{
    VECTOR_FOR_EACH (file, &supplied->files)
        if (!strcmp(file->path, path))
            return true;
    return false;
}

/* Adds to the files what the directories hold under this id. */
static struct error *look_up_in_directories(struct supplied *supplied, const struct build_id *id)
{
    VECTOR_FOR_EACH (directory, &supplied->directories) {
        for (enum file_role role = FILE_DEBUG_INFO; role <= FILE_EXECUTABLE; role++) {
            AUTO(object) struct object *object = debug_file_by_build_id(-1, *directory, id, role);

            if (object && !has_path(supplied, object->path))
                TRY(add_file(supplied, TAKE(object), false));
        }
    }
    return NULL;
}

/* Returns the file's object if it has that identity. */
static struct object *open_if_matching(struct file *file, const struct identity *identity)
{
    if (!identity_matches(&file->identity, identity))
        return NULL;
    if (!file->object && (file->object = object_try_open(-1, file->path)))
        file->identity = object_identity(file->object); /* it may have been replaced since the scan */
    return identity_matches(&file->identity, identity) ? file->object : NULL;
}

static bool has_same_name(const char *path, const struct module *module)
{
    const char *name = path_base_name(path);
    size_t length = strlen(name);

    if (length > strlen(".debug") && path_ends_with(name, ".debug"))
        length -= strlen(".debug");
    /* The second case is liblzma.so.5 against liblzma.so.5.4.1. */
    return !strncmp(module->name, name, length) &&
           (!module->name[length] || (module->name[length] == '.' && strstr(name, ".so")));
}

/* `object` is that of one of the files. */
static struct file *file_of(const struct supplied *supplied, const struct object *object)
{
    struct file *file = supplied->files.items;

    while (file->object != object)
        file++;
    return file;
}

static void close_if_unused(struct file *file)
{
    if (!file->users && !file->was_named)
        object_free(TAKE(file->object));
}

void supplied_unref(struct supplied *supplied, const struct object *object)
{
    struct file *file = file_of(supplied, object);

    file->users--;
    close_if_unused(file);
}

static bool all_agree(struct object *const *objects, size_t count)
{
    for (size_t i = 1; i < count; i++)
        for (size_t j = 0; j < i; j++)
            if (!object_is_same_program(objects[i], objects[j]))
                return false;
    return true;
}

struct error *supplied_match(struct supplied *supplied, const struct module *module,
                             struct object_list *files)
{
    if (!supplied->files.count && !supplied->directories.count)
        return NULL;

    const struct identity identity = module_identity(module);
    AUTO_VECTOR struct object_list fitting = {0};

    const struct build_id store_id = identity_store_id(&identity);
    TRY(look_up_in_directories(supplied, &identity.gnu));
    if (!build_id_matches(&store_id, &identity.gnu))
        TRY(look_up_in_directories(supplied, &store_id));
    VECTOR_FOR_EACH (file, &supplied->files) {
        struct object *object = open_if_matching(file, &identity);

        if (object && (!module->object || object_is_same_program(module->object, object)))
            TRY_ALLOC(VECTOR_PUSH(&fitting, object));
        else if (object)
            file->outcome = file->outcome ?: OTHER_CODE;
        else if (file->was_named && !file->same_name_hint && has_same_name(file->path, module))
            file->same_name_hint = arena_printf(&supplied->arena, "the %s that ran has %s", module->name,
                                                identity_format(&identity).text);
    }

    /* Where they disagree, only one whose code was compared with the program's is certain. */
    const bool agree = all_agree(fitting.items, fitting.count);
    VECTOR_FOR_EACH (object, &fitting) {
        const bool is_certain = agree || (module->object && object_has_code(*object));
        struct file *file = file_of(supplied, *object);

        file->outcome = is_certain ? MATCHED : AMBIGUOUS;
        if (is_certain)
            TRY_ALLOC(VECTOR_PUSH(files, *object));
        file->users += is_certain;
    }
    VECTOR_FOR_EACH (file, &supplied->files)
        close_if_unused(file);
    return NULL;
}

struct object *supplied_find(struct supplied *supplied, const struct build_id *id)
{
    error_free(look_up_in_directories(supplied, id));
    VECTOR_FOR_EACH (file, &supplied->files) {
        if (open_if_matching(file, &(struct identity){.gnu = *id})) {
            file->outcome = MATCHED;
            file->users++;
            return file->object;
        }
    }
    return NULL;
}

const char *supplied_next_split(const struct supplied *supplied, const char *name, size_t *cursor)
{
    const size_t count = supplied->files.count;

    for (; *cursor < 2 * count; ++*cursor) {
        const struct file *file = &supplied->files.items[*cursor % count];

        if (file->split_name &&
            (!strcmp(file->split_name, name) ? *cursor < count : *cursor >= count && file->was_named))
            return supplied->files.items[(*cursor)++ % count].path;
    }
    return NULL;
}

void supplied_note_use(struct supplied *supplied, const char *path)
{
    VECTOR_FOR_EACH (file, &supplied->files)
        if (file->split_name && !strcmp(file->path, path))
            file->outcome = MATCHED;
}

static void describe_outcome(const struct file *file, struct text *line)
{
    static const char *const outcomes[] = {
        [UNMATCHED] = "matched nothing in the run",
        [OTHER_CODE] = "was not used: a program in the run has that id, but other code",
        [AMBIGUOUS] = "shares its id with another program that was supplied, so it was not used; supply one",
    };

    text_printf(line, "%s (%s) %s", file->path, identity_format(&file->identity).text,
                outcomes[file->outcome]);
    if (file->outcome == UNMATCHED && file->same_name_hint)
        text_printf(line, "; %s", file->same_name_hint);
}

static bool has_match(const struct supplied *supplied, const char *directory)
{
    const size_t length = strlen(directory);

    VECTOR_FOR_EACH (file, &supplied->files)
        if ((file->outcome == MATCHED || file->outcome == AMBIGUOUS) &&
            !strncmp(file->path, directory, length) && file->path[length] == '/')
            return true;
    return false;
}

void supplied_warnings(const struct supplied *supplied, bool after_run, struct text *lines)
{
    VECTOR_FOR_EACH (file, &supplied->files) {
        SCOPED(text) struct text line = {0};
        const bool has_id = file->identity.gnu.size || file->identity.go[0];

        if (!after_run && file->was_named && object_is_truncated(file->object))
            text_printf(&line, "%s is cut short, so its symbols may be missing; copy it again", file->path);
        else if (!after_run && file->was_named && !has_id && !file->split_name)
            text_printf(&line,
                        "%s has no build id, so only an identical file can match it; link it with --build-id",
                        file->path);
        else if (after_run &&
                 (file->outcome == AMBIGUOUS || (file->was_named && has_id && file->outcome != MATCHED)))
            describe_outcome(file, &line);
        else
            continue;
        text_append_escaped(lines, text_string(&line));
        text_append(lines, "\n");
    }
    VECTOR_FOR_EACH (directory, &supplied->named_directories) {
        if (after_run && !has_match(supplied, *directory)) {
            text_append(lines, "nothing in ");
            text_append_escaped(lines, *directory);
            text_append(lines, " matched a file in the run\n");
        }
    }
}
