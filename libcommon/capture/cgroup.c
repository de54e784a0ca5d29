#include "capture/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"

#define USUAL_MOUNT "/sys/fs/cgroup"

struct cgroup {
    int dir;
    uint64_t id;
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

struct error *cgroup_open(const char *path, struct cgroup **result)
{
    AUTO_CLOSE int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs file_system;
    struct stat status;

    if (dir < 0 && errno == ENOENT && strncmp(path, USUAL_MOUNT, strlen(USUAL_MOUNT)) != 0)
        return error_advise(error_errno(errno, "cannot open the cgroup %s", path),
                            "give its whole path, which usually starts with " USUAL_MOUNT);
    if (dir < 0 || fstatfs(dir, &file_system) || fstat(dir, &status))
        return error_errno(errno, "cannot open the cgroup %s", path);
    if (file_system.f_type != CGROUP2_SUPER_MAGIC)
        return error_new("%s is not a cgroup v2 directory; `findmnt -t cgroup2` shows where those are", path);
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct cgroup){.dir = take_fd(&dir), .id = status.st_ino};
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

uint64_t cgroup_id(const struct cgroup *cgroup)
{
    return cgroup->id;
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

bool cgroup_has_ended(struct cgroup *cgroup)
{
    AUTO(stream) FILE *events = file_open_stream(cgroup->dir, "cgroup.events");
    char line[32];

    if (!events) /* the root has no such file either */
        return faccessat(cgroup->dir, "cgroup.procs", F_OK, 0) && errno == ENOENT;

    const bool is_populated = fgets(line, sizeof(line), events) && !strcmp(line, "populated 1\n");
    const uint64_t cpu_time = is_populated ? cgroup->cpu_time : read_cpu_time(cgroup->dir);

    if (is_populated || cpu_time != cgroup->cpu_time)
        cgroup->last_populated = clock_now();
    cgroup->cpu_time = cpu_time;
    return cgroup->last_populated && clock_now() - cgroup->last_populated > SECOND;
}
