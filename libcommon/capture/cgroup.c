#include "capture/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"

#define USUAL_MOUNT "/sys/fs/cgroup"
#define CHECK_INTERVAL (290 * MILLISECOND)      /* for its end, however often we are woken */
#define LONGEST_PAUSE (SECOND + CHECK_INTERVAL) /* without processes, that is not yet its end */
#define LISTING_INTERVAL (200 * MILLISECOND)

struct cgroup {
    const char *path;
    bool may_return;
    bool is_v1;
    int dir;
    dev_t device;
    uint64_t id;
    uint64_t listed_at;
    uint64_t last_populated; /* 0 if never */
    uint64_t cpu_time;
};

/* In microseconds. It grows even for a process that comes and goes between two polls. */
static uint64_t read_cpu_time(int dir)
{
    static const char key[] = "usage_usec ";
    AUTO(stream) FILE *statistics = file_open_stream(dir, "cpu.stat");

    for (char line[64]; statistics && fgets(line, sizeof(line), statistics);)
        if (!strncmp(line, key, strlen(key)))
            return strtoull(line + strlen(key), NULL, 10);
    return 0;
}

struct error *cgroup_open(const char *path, bool may_return, struct cgroup **result)
{
    AUTO_CLOSE int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs file_system;
    struct stat status;

    if (dir < 0 && errno == ENOENT && strncmp(path, USUAL_MOUNT, strlen(USUAL_MOUNT)) != 0)
        return error_advise(error_errno(errno, "cannot open the cgroup %s", path),
                            "give its whole path, which usually starts with " USUAL_MOUNT);
    if (dir < 0 || fstatfs(dir, &file_system) || fstat(dir, &status))
        return error_errno(errno, "cannot open the cgroup %s", path);
    if (file_system.f_type != CGROUP2_SUPER_MAGIC && file_system.f_type != CGROUP_SUPER_MAGIC)
        return error_new("%s is not a cgroup's directory; `findmnt -t cgroup2,cgroup` shows where those are",
                         path);
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct cgroup){.path = path,
                               .may_return = may_return,
                               .is_v1 = file_system.f_type == CGROUP_SUPER_MAGIC,
                               .dir = take_fd(&dir),
                               .device = status.st_dev,
                               .id = status.st_ino};
    (*result)->cpu_time = read_cpu_time((*result)->dir);
    cgroup_has_ended(*result); /* notes whether it has processes now */
    return NULL;
}

void cgroup_free(struct cgroup *cgroup)
{
    if (cgroup)
        close(cgroup->dir);
    free(cgroup);
}

/* Whether a hierarchy of version 1 that is mounted from `device` has this controller, or this "name=". */
static bool is_mounted_with(dev_t device, const char *controller)
{
    AUTO(stream) FILE *mounts = file_open_stream(AT_FDCWD, "/proc/self/mounts");
    struct stat status;

    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));)
        if (!strcmp(mount->mnt_type, "cgroup") && hasmntopt(mount, controller) &&
            !stat(mount->mnt_dir, &status) && status.st_dev == device)
            return true;
    return false;
}

/* Each line of the file is "NUMBER:CONTROLLER,...:PATH". */
static struct error *find_hierarchy(const struct cgroup *cgroup, __u32 *number)
{
    AUTO(stream) FILE *hierarchies = file_open_stream(AT_FDCWD, "/proc/self/cgroup");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    while (hierarchies && getline(&line, &capacity, hierarchies) > 0) {
        char *rest;

        *number = (__u32)strtoul(line, &rest, 10);
        rest += *rest == ':';
        if (*number && is_mounted_with(cgroup->device, strsep(&rest, ",:")))
            return NULL;
    }
    return error_new("the hierarchy of the cgroup %s is not mounted here; give its path on the host",
                     cgroup->path);
}

struct error *cgroup_configure(const struct cgroup *cgroup, struct cgroup_settings *settings)
{
    struct stat parent;

    if (cgroup->may_return && !fstatat(cgroup->dir, "..", &parent, 0)) {
        settings->parent_id = parent.st_ino;
        snprintf(settings->name, sizeof(settings->name), "%s", path_base_name(cgroup->path));
    }
    return cgroup->is_v1 ? find_hierarchy(cgroup, &settings->hierarchy) : NULL;
}

static void follow_return(struct cgroup *cgroup)
{
    AUTO_CLOSE int dir = cgroup->may_return ? open(cgroup->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat status;

    if (dir < 0 || fstat(dir, &status) || status.st_ino == cgroup->id)
        return;
    close(cgroup->dir);
    cgroup->dir = take_fd(&dir);
    cgroup->id = status.st_ino;
}

uint64_t cgroup_id(struct cgroup *cgroup)
{
    follow_return(cgroup);
    return cgroup->id;
}

int cgroup_directory(const struct cgroup *cgroup)
{
    return cgroup->is_v1 ? -1 : cgroup->dir;
}

static struct error *list_below(int at, const char *name, struct pid_list *pids)
{
    AUTO(directory) DIR *dir = file_open_directory(at, name);
    AUTO(stream) FILE *members = dir ? file_open_stream(dirfd(dir), "cgroup.procs") : NULL;

    for (char line[32]; members && fgets(line, sizeof(line), members);) {
        const uint32_t pid = (uint32_t)strtoul(line, NULL, 10);

        if (pid) /* 0 stands for one outside our pid namespace */
            TRY_ALLOC(VECTOR_PUSH(pids, pid));
    }
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            TRY(list_below(dirfd(dir), entry->d_name, pids));
    return NULL;
}

struct error *cgroup_list_processes(const struct cgroup *cgroup, struct pid_list *pids)
{
    return list_below(cgroup->dir, ".", pids);
}

/* Version 1 has no file that tells, so it is listed now and then, and counts as empty in between. */
static bool is_populated(struct cgroup *cgroup)
{
    AUTO(stream) FILE *events = file_open_stream(cgroup->dir, "cgroup.events");
    AUTO_VECTOR struct pid_list pids = {0};
    char line[32];

    if (events)
        return fgets(line, sizeof(line), events) && !strcmp(line, "populated 1\n");
    if (!cgroup->is_v1) /* the root */
        return true;
    if (clock_now() - cgroup->listed_at < LISTING_INTERVAL)
        return false;
    cgroup->listed_at = clock_now();
    error_free(cgroup_list_processes(cgroup, &pids));
    return pids.count;
}

bool cgroup_has_ended(struct cgroup *cgroup)
{
    follow_return(cgroup);
    if (clock_now() - cgroup->last_populated < CHECK_INTERVAL)
        return false;
    if (faccessat(cgroup->dir, "cgroup.procs", F_OK, 0) && errno == ENOENT)
        return !cgroup->may_return || clock_now() - cgroup->last_populated > LONGEST_PAUSE;

    const bool has_processes = is_populated(cgroup);
    const uint64_t cpu_time = has_processes ? cgroup->cpu_time : read_cpu_time(cgroup->dir);

    if (has_processes || cpu_time != cgroup->cpu_time)
        cgroup->last_populated = clock_now();
    cgroup->cpu_time = cpu_time;
    return cgroup->last_populated && clock_now() - cgroup->last_populated > LONGEST_PAUSE;
}
