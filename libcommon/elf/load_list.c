#include "elf/load_list.h"

#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "bpf/abi/arch.h"
#include "elf/search_path.h"

enum {
    MAX_FILES = 512,
    MAX_DYNAMIC_SIZE = 16 << 10,
    MAX_PATH_FILE_SIZE = 4096,
};

static const char glibc_directories[] = "/lib/" ARCH_LINUX_NAME "-linux-gnu:/usr/lib/" ARCH_LINUX_NAME
                                        "-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib";
static const char musl_directories[] = "/lib:/usr/local/lib:/usr/lib";
static const char musl_path_file[] = "/etc/ld-musl-" ARCH_LINUX_NAME ".path";

/* A search for one library. Once it is found, each further step does nothing. */
struct request {
    const struct load_list *list;
    const char *name;
    bool any_version;
    struct object *found;
};

static const char *dynamic_string_at(const struct object *object, uint64_t position)
{
    uint64_t strings;

    if (!object_dynamic_entry(object, DT_STRTAB, &strings))
        return "";
    return bytes_string_at(object_loaded_range(object, strings + position, PATH_MAX), 0);
}

static const char *dynamic_string(const struct object *object, int64_t tag)
{
    uint64_t position;

    return object_dynamic_entry(object, tag, &position) ? dynamic_string_at(object, position) : "";
}

const char *object_soname(const struct object *object)
{
    return dynamic_string(object, DT_SONAME);
}

/* The loader passes over a library for another architecture, and looks further. */
static void try_path(struct request *request, const char *path)
{
    AUTO(object) struct object *object = path ? object_try_open(request->list->environment.root, path) : NULL;

    if (object && object->header.e_ident[EI_CLASS] == ELFCLASS64 &&
        object->header.e_machine == ARCH_ELF_MACHINE)
        request->found = TAKE(object);
}

/* Appends `length` bytes of `pattern`, with $ORIGIN as the directory of `owner`. */
static void expand(struct text *text, const char *pattern, size_t length, const struct object *owner)
{
    for (const char *end = pattern + length; pattern < end;) {
        const char *token = pattern[0] == '$' && pattern[1] == '{' ? "${ORIGIN}" : "$ORIGIN";

        if (owner && has_prefix(pattern, token)) {
            text_append_bytes(text, owner->path, (size_t)(path_base_name(owner->path) - owner->path));
            text_append(text, ".");
            pattern += strlen(token);
        } else {
            text_append_bytes(text, pattern++, 1);
        }
    }
}

static void try_directories(struct request *request, const char *directories, const struct object *owner)
{
    if (!directories || !*directories)
        return;
    for (size_t length; !request->found; directories += length + 1) {
        SCOPED(text) struct text directory = {0};

        length = strcspn(directories, ":;\n");
        expand(&directory, length ? directories : ".", length ?: 1, owner);

        AUTO_FREE char *path = search_library_directory(
            request->list->environment.root, text_string(&directory), request->name, request->any_version);
        try_path(request, path);
        if (!directories[length])
            return;
    }
}

static const struct object *object_at(const struct load_list *list, size_t index)
{
    return index < list->files.count ? list->files.items[index].object : NULL;
}

/* Tries the DT_RPATH of the file that needs the library, then that of its parent, up to the program. */
static void try_inherited_rpaths(struct request *request, size_t index)
{
    const struct load_list *list = request->list;

    for (const struct object *object; (object = object_at(list, index));
         index = list->files.items[index].parent) {
        const char *runpath = dynamic_string(object, DT_RUNPATH);

        if (!*runpath)
            try_directories(request, dynamic_string(object, DT_RPATH), object);
        else if (list->is_musl)
            try_directories(request, runpath, object);
        if (!index)
            return;
    }
}

static void search_as_musl(struct request *request, size_t requester)
{
    AUTO_CLOSE int fd = file_open_regular_in_root(request->list->environment.root, musl_path_file);
    char directories[MAX_PATH_FILE_SIZE] = "";

    try_directories(request, request->list->environment.library_path, NULL);
    try_inherited_rpaths(request, requester);
    try_directories(request,
                    fd >= 0 && read(fd, directories, sizeof(directories) - 1) >= 0 ? directories
                                                                                   : musl_directories,
                    NULL);
}

static void search_as_glibc(struct request *request, size_t requester)
{
    const struct load_list *list = request->list;
    const struct object *object = object_at(list, requester);
    const char *runpath = object ? dynamic_string(object, DT_RUNPATH) : "";

    if (!*runpath)
        try_inherited_rpaths(request, requester);
    try_directories(request, list->environment.library_path, object_at(list, 0));
    try_directories(request, runpath, object);
    if (!request->found) {
        AUTO_FREE char *cached =
            search_loader_cache(list->environment.root, request->name, request->any_version);

        try_path(request, cached);
    }
    try_directories(request, glibc_directories, NULL);
}

static struct object *search(const struct load_list *list, size_t requester, const char *name,
                             bool any_version)
{
    struct request request = {.list = list, .name = name, .any_version = any_version};
    SCOPED(text) struct text path = {0};

    if (strchr(name, '/')) {
        expand(&path, name, strlen(name), object_at(list, requester));
        try_path(&request, text_string(&path));
    } else if (list->is_musl) {
        search_as_musl(&request, requester);
    } else {
        search_as_glibc(&request, requester);
    }
    return request.found;
}

struct object *load_list_search(const struct load_list *list, const char *stem)
{
    return search(list, 0, stem, true);
}

/* Takes over `object`, which may be NULL. */
static struct error *add(struct load_list *list, const char *name, struct object *object, size_t parent)
{
    AUTO(object) struct object *owned = object;

    if (owned)
        TRY_ALLOC(VECTOR_PUSH(&list->files, (struct loaded_file){name, TAKE(owned), parent}));
    return NULL;
}

static struct error *add_needed(struct load_list *list, size_t requester, const char *name)
{
    if (!*name || list->files.count >= MAX_FILES)
        return NULL;
    VECTOR_FOR_EACH (file, &list->files)
        if (!strcmp(file->name, name))
            return NULL;

    struct object *object = search(list, requester, name, false);
    /* Later requests know a preloaded file by its soname. */
    return add(list, object && strchr(name, '/') && *object_soname(object) ? object_soname(object) : name,
               object, requester);
}

static struct error *add_interpreter(struct load_list *list)
{
    const struct object *program = object_at(list, 0);
    const char *path = object_loader(program);

    if (!*path)
        return NULL;
    list->is_musl = object_uses_musl(program);
    return add(list, list->is_musl ? "libc.so" : path_base_name(path),
               object_try_open(list->environment.root, path), 0);
}

static struct error *add_preloads(struct load_list *list)
{
    char *names = arena_string(&list->strings, list->environment.preload ?: "");

    TRY_ALLOC(names);
    while (names)
        TRY(add_needed(list, 0, strsep(&names, ": ")));
    return NULL;
}

static struct error *add_dependencies(struct load_list *list, size_t index)
{
    const struct object *object = object_at(list, index);
    const GElf_Phdr *dynamic = object_segment(object, PT_DYNAMIC);
    if (!dynamic)
        return NULL;

    struct reader entries =
        reader_at(object_loaded_range(object, dynamic->p_vaddr, MIN(dynamic->p_filesz, MAX_DYNAMIC_SIZE)), 0);
    for (uint64_t tag; (tag = reader_u64(&entries)) != DT_NULL;) {
        const uint64_t value = reader_u64(&entries);

        if (tag == DT_NEEDED)
            TRY(add_needed(list, index, dynamic_string_at(object, value)));
    }
    return NULL;
}

struct error *load_list_init(struct load_list *list, struct load_environment environment, const char *program)
{
    char resolved[PATH_MAX];

    *list = (struct load_list){.environment = environment};
    if (!program)
        return NULL;

    const char *name = arena_string(&list->strings, path_base_name(program));
    TRY_ALLOC(name);
    /* A program's $ORIGIN is where it really lies, and a library's is where it was found. */
    if (environment.root < 0 && realpath(program, resolved))
        program = resolved;
    TRY(add(list, name, object_try_open(environment.root, program), 0));
    if (!list->files.count)
        return NULL;
    TRY(add_interpreter(list));
    TRY(add_preloads(list));
    for (size_t i = 0; i < list->files.count; i++)
        TRY(add_dependencies(list, i));
    return NULL;
}

void load_list_deinit(struct load_list *list)
{
    VECTOR_FOR_EACH (file, &list->files)
        object_free(file->object);
    free(list->files.items);
    arena_deinit(&list->strings);
}
