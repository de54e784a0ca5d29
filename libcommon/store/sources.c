#include "store/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>

#include "base/file.h"
#include "dwarf/split.h"
#include "elf/code_segments.h"
#include "elf/identity.h"
#include "process/snapshot.h"
#include "symbols/debug_file.h"

struct walk {
    const struct source_visitor *visitor;
    struct interner done;
    struct interner later; /* the paths of debug files */
    size_t programs;
    size_t failures;
};

static void report(struct walk *walk, struct error *error)
{
    walk->failures += error != NULL;
    if (error)
        walk->visitor->failure(walk->visitor->context, error);
}

static struct error *visit_once(struct walk *walk, const struct module *module)
{
    static const char *const faults[FILE_FAULT_COUNT] = {
        [FILE_NOT_ELF] = "not an ELF file",
        [FILE_GONE] = "it was deleted or replaced; publish the build's own copy",
        [FILE_DENIED] = "no permission to open it; run as root",
        [FILE_REWRITTEN] = "it was overwritten; publish the build's own copy",
        [FILE_NO_DESCRIPTORS] = "too many files are open; raise `ulimit -n`",
    };
    const struct identity identity = module_identity(module);
    const size_t before = walk->done.entries.count;

    TRY_ALLOC(interner_string(&walk->done, module->object ? identity_key(&identity).text : module->path));
    if (walk->done.entries.count == before)
        return NULL;
    if (!module->object)
        return error_new("%s: %s", module->path, faults[module->fault]);
    return walk->visitor->module(walk->visitor->context, module);
}

static bool is_dwz_file(const struct object *object)
{
    return object->header.e_type == ET_REL && object->build_id.size && !object_has_code(object);
}

static struct error *visit_file(struct walk *walk, const char *path, bool was_named, bool may_wait)
{
    AUTO(object) struct object *object = NULL;
    AUTO(error) struct error *error = object_open(path, &object);

    if (error)
        return was_named || error->code ? TAKE(error) : NULL;
    /* Split DWARF goes with its program, for which the locator finds it. */
    if (object->header.e_type == ET_REL && object_is_split_dwarf(object) && !object_has_code(object))
        return NULL;
    /* In a directory, a dwz file goes with those that refer to it. */
    if (object->header.e_type != ET_EXEC && object->header.e_type != ET_DYN &&
        !(was_named && is_dwz_file(object)))
        return was_named ? error_new("%s: neither a program nor a library; name what it is linked into", path)
                         : NULL;
    walk->programs++;
    if (object_is_truncated(object))
        return error_new("%s: it is cut short; copy it again", path);
    if (may_wait && !object_has_code(object)) {
        TRY_ALLOC(interner_string(&walk->later, path));
        return NULL;
    }
    return visit_once(walk, &(struct module){.path = path,
                                             .name = path_base_name(path),
                                             .build_id = object->build_id,
                                             .object = object,
                                             .root = -1});
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* A link that was named is followed. One in a directory is followed only to a file. */
static void visit_path(struct walk *walk, const char *path)
{
    FTS *tree =
        fts_open((char *const[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
    struct stat status;

    if (!tree)
        report(walk, error_errno(errno, "'%s'", path));
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        const bool was_named = entry->fts_level == FTS_ROOTLEVEL;

        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
            report(walk, error_errno(entry->fts_errno, "%s", entry->fts_path));
        else if (entry->fts_info == FTS_D && !strcmp(entry->fts_name, STORE_STAGING_DIRECTORY))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP &&
                 (was_named || (!stat(entry->fts_path, &status) && S_ISREG(status.st_mode))))
            report(walk, visit_file(walk, entry->fts_path, was_named, true));
    }
    if (tree)
        fts_close(tree);
}

static struct error *visit_process(struct walk *walk, uint32_t pid)
{
    AUTO_CLOSE int proc = -1;
    AUTO(module_cache) struct module_cache *modules = NULL;
    AUTO_VECTOR struct mappings mappings = {0};

    TRY(procfs_open(&proc));
    TRY(module_cache_new(proc, &modules));
    TRY(snapshot_take(proc, modules, pid, &mappings));
    /* Generated code has no symbols to publish. Nor have the kernel's pages, but for the vDSO. */
    VECTOR_FOR_EACH (mapping, &mappings)
        if (mapping->module && (mapping->module->object ||
                                (!mapping->module->special && mapping->module->fault != FILE_NOT_ELF)))
            report(walk, visit_once(walk, mapping->module));
    if (mappings.count)
        return NULL;
    if (!process_exists(pid))
        return error_new("there is no process %u", pid);

    AUTO_CLOSE int maps = openat(proc, procfs_path(pid, "maps").text, O_RDONLY | O_CLOEXEC);
    return maps < 0 ? error_new("cannot read the mappings of process %u; run as root, or as its owner", pid)
                    : error_new("process %u has no code: it is a kernel thread, or has exited", pid);
}

void visit_sources(const struct path_list *paths, const struct pid_list *pids,
                   const struct source_visitor *visitor)
{
    struct walk walk = {.visitor = visitor};

    VECTOR_FOR_EACH (pid, pids)
        report(&walk, visit_process(&walk, *pid));
    VECTOR_FOR_EACH (path, paths)
        visit_path(&walk, *path);
    VECTOR_FOR_EACH (path, &walk.later.entries)
        report(&walk, visit_file(&walk, path->bytes, true, false));
    if (!pids->count && !walk.programs && !walk.failures)
        report(&walk,
               error_new("found no program, library or debug file; check the path, and unpack any archives"));
    interner_deinit(&walk.done);
    interner_deinit(&walk.later);
}
