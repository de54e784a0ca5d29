#include "capture/cgroup_search.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/vfs.h>

#include "base/arena.h"
#include "base/file.h"
#include "capture/cgroup.h"
#include "labels/trailer.h"

/* Of several directories that match, the best is taken. */
enum fit {
    FITS_NOT,
    FITS_EMPTY,  /* a runtime may make one in a hierarchy that it does not use */
    FITS_NESTED, /* a unit of a user's manager */
    FITS_WELL,
};

struct search {
    const char *wanted;
    bool is_unit;
    enum fit fit;
    const char *best;
    const char *rival; /* fits as well, and is something else */
    struct arena paths;
};

static void search_deinit(struct search *search)
{
    arena_deinit(&search->paths);
}

static const char *container_of(const char *path)
{
    return (const char *)container_id_in(path_base_name(path)).data;
}

static bool is_wanted(const struct search *search, const char *name)
{
    /* systemd puts an underscore before a name that a controller's file might have, such as cpu.service. */
    if (search->is_unit)
        return !strcmp(name + (*name == '_'), search->wanted);
    return container_of(name) && has_prefix(container_of(name), search->wanted);
}

static struct error *consider(struct search *search, const char *path, bool is_nested)
{
    AUTO(cgroup) struct cgroup *cgroup = NULL;
    AUTO_VECTOR struct pid_list pids = {0};

    error_free(cgroup_open(path, false, &cgroup)); /* it may be gone already */
    if (!cgroup)
        return NULL;
    TRY(cgroup_list_processes(cgroup, &pids));

    const enum fit fit = !pids.count ? FITS_EMPTY : is_nested && search->is_unit ? FITS_NESTED : FITS_WELL;
    if (fit > search->fit) {
        search->fit = fit;
        search->best = path;
        search->rival = NULL;
    } else if (fit == search->fit && fit != FITS_EMPTY &&
               (search->is_unit ||
                memcmp(container_of(path), container_of(search->best), CONTAINER_ID_SIZE) != 0)) {
        search->rival = path;
    }
    return NULL;
}

/* `is_nested` says that more than slices lead to `parent`. */
static struct error *search_below(struct search *search, const char *parent, bool is_nested)
{
    AUTO(directory) DIR *dir = file_open_directory(AT_FDCWD, parent);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *name = entry->d_name;

        /* The units inside a container are not this host's. */
        if (entry->d_type != DT_DIR || !strcmp(name, ".") || !strcmp(name, "..") ||
            (search->is_unit && container_of(name) && !is_wanted(search, name)))
            continue;

        const char *path = arena_printf(&search->paths, "%s/%s", parent, name);
        TRY_ALLOC(path);
        TRY(is_wanted(search, name)
                ? consider(search, path, is_nested)
                : search_below(search, path, is_nested || !path_ends_with(name, ".slice")));
    }
    return NULL;
}

static struct error *search_hierarchies(struct search *search)
{
    static const struct {
        const char *name;
        long magic;
    } types[] = {{"cgroup2", CGROUP2_SUPER_MAGIC}, {"cgroup", CGROUP_SUPER_MAGIC}};
    struct statfs visible; /* another mount may cover it */
    bool is_mounted = false;

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        AUTO(stream) FILE *mounts = file_open_stream(AT_FDCWD, "/proc/self/mounts");

        for (const struct mntent *mount;
             mounts && search->fit <= FITS_EMPTY && (mount = getmntent(mounts));) {
            if (strcmp(mount->mnt_type, types[i].name) != 0 || statfs(mount->mnt_dir, &visible) ||
                visible.f_type != types[i].magic)
                continue;

            const char *root = arena_string(&search->paths, mount->mnt_dir);
            TRY_ALLOC(root);
            TRY(search_below(search, root, false));
            is_mounted = true;
        }
    }
    return is_mounted
               ? NULL
               : error_new("no cgroups are mounted to find %s in; run it on the host, or give the container "
                           "the host's /sys/fs/cgroup",
                           search->wanted);
}

static bool has_unit_ending(const char *name)
{
    static const char *const endings[] = {".service", ".scope", ".slice", ".socket", ".mount", ".swap"};

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (path_ends_with(name, endings[i]))
            return true;
    return false;
}

struct error *cgroup_of_unit(const char *name, struct text *path)
{
    SCOPED(search) struct search search = {.is_unit = true};

    TRY_ALLOC(search.wanted =
                  arena_printf(&search.paths, "%s%s", name, has_unit_ending(name) ? "" : ".service"));
    TRY(search_hierarchies(&search));
    if (!search.best)
        return error_new("no unit %s is running; `systemctl --state=running` lists those that are",
                         search.wanted);
    if (search.rival)
        return error_new("%s is both %s and %s; give one of those to --cgroup", search.wanted, search.best,
                         search.rival);
    text_append(path, search.best);
    return NULL;
}

struct error *cgroup_of_container(const char *prefix, struct text *path)
{
    SCOPED(search) struct search search = {.wanted = prefix};

    TRY(search_hierarchies(&search));
    if (!search.best)
        return error_new(
            "no running container has an id that starts with %s; `docker ps` or `crictl ps` lists them",
            prefix);
    if (search.rival)
        return error_new("%s starts the ids of the containers %.*s and %.*s; give more of it", prefix,
                         CONTAINER_ID_SIZE, container_of(search.best), CONTAINER_ID_SIZE,
                         container_of(search.rival));
    text_append(path, search.best);
    return NULL;
}
