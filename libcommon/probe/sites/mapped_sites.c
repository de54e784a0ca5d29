#include "probe/sites/mapped_sites.h"

#include <inttypes.h>

#include "base/file.h"
#include "probe/sites/warnings.h"
#include "process/procfs.h"

struct vma {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    bool is_writable;
    bool is_code;
    bool is_the_file;
};

NAMED_VECTOR(vmas, struct vma);

/* Devices are not compared: on overlayfs and btrfs, /proc gives another than stat() does. */
static struct vma parse_vma(char *line, const struct module *module)
{
    struct mapping_record record = {0};
    const char *permissions = strchrnul(line, ' ');
    const bool is_writable = has_prefix(permissions, " rw");
    const bool is_code = procfs_parse_mapping(line, &record);

    if (!record.path)
        return (struct vma){0};

    const bool is_the_file = record.inode == module->object->status.st_ino &&
                             has_prefix(path_base_name(record.path), module->name);
    return (struct vma){record.start, record.end, record.file_offset, is_writable, is_code, is_the_file};
}

static void read_vmas(int proc, uint32_t pid, const struct module *module, struct vmas *vmas)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    char path[32];

    vmas->count = 0;
    snprintf(path, sizeof(path), "%u/maps", live_thread_of(proc, pid));
    AUTO(stream) FILE *maps = file_open_stream(proc, path);
    while (maps && getline(&line, &capacity, maps) > 0 && VECTOR_PUSH(vmas, parse_vma(line, module)))
        continue;
}

static bool holds(const struct vma *vma, uint64_t file_offset)
{
    return vma->is_the_file && file_offset - vma->file_offset < vma->end - vma->start;
}

bool process_maps_file(int proc, uint32_t pid, const struct module *module)
{
    AUTO_VECTOR struct vmas vmas = {0};

    read_vmas(proc, pid, module, &vmas);
    VECTOR_FOR_EACH (vma, &vmas)
        if (vma->is_the_file)
            return true;
    return false;
}

/* Returns where an ELF address belongs, going by the first segment that is mapped; or 0. */
static uint64_t address_of(const struct vmas *vmas, const struct object *object, uint64_t elf_address)
{
    VECTOR_FOR_EACH (vma, vmas)
        VECTOR_FOR_EACH (segment, &object->segments)
            if (segment->p_type == PT_LOAD && holds(vma, segment->p_offset))
                return vma->start + (segment->p_offset - vma->file_offset) + (elf_address - segment->p_vaddr);
    return 0;
}

static bool is_replaced(const struct vmas *vmas, const struct user_site *site)
{
    const uint64_t address = address_of(vmas, site->module->object, site->elf_address);
    bool has_other_code = false;

    VECTOR_FOR_EACH (vma, vmas) {
        if (vma->is_code && holds(vma, site->file_offset))
            return false;
        has_other_code |= vma->is_code && !vma->is_the_file && vma->start <= address && address < vma->end;
    }
    return has_other_code;
}

void mapped_sites_check(int proc, uint32_t pid, const struct attachments *sites, struct text *warnings)
{
    AUTO_VECTOR struct vmas vmas = {0};
    const struct module *module = NULL;

    VECTOR_FOR_EACH (site, sites) {
        if (site->kind != ATTACH_UPROBE)
            continue;
        if (!module || site->user.module != module)
            read_vmas(proc, pid, module = site->user.module, &vmas);
        if (is_replaced(&vmas, &site->user)) {
            warn_once(warnings,
                      "process %" PRIu32 " has replaced the code of %s with a copy, as for huge pages, and a "
                      "probe on the file does not reach that; run it without the copying",
                      pid, site->name);
            return;
        }
    }
}

/* The kernel takes the first writable mapping that has the byte. */
bool semaphore_is_reachable(int proc, uint32_t pid, const struct user_site *site)
{
    AUTO_VECTOR struct vmas vmas = {0};

    read_vmas(proc, pid, site->module, &vmas);
    VECTOR_FOR_EACH (vma, &vmas)
        if (vma->is_writable && holds(vma, site->semaphore_file_offset))
            return vma->start + (site->semaphore_file_offset - vma->file_offset) ==
                   address_of(&vmas, site->module->object, site->semaphore_elf_address);
    return false;
}

static bool is_in_file(const struct attachment *site, const struct stat *status)
{
    return site->kind == ATTACH_UPROBE && site->user.module->object->status.st_ino == status->st_ino;
}

static bool is_probed(const struct attachments *sites, const struct stat *status)
{
    VECTOR_FOR_EACH (site, sites)
        if (is_in_file(site, status))
            return true;
    return false;
}

void probed_paths_check(const struct attachments *sites, struct text *warnings)
{
    VECTOR_FOR_EACH (site, sites) {
        if (site->kind != ATTACH_UPROBE ||
            (site > sites->items && is_in_file(site - 1, &site->user.module->object->status)))
            continue;

        const struct module *module = site->user.module;
        AUTO_CLOSE int fd = file_open_regular_in_root(module->root, module->path);
        struct stat status;
        if (fd >= 0 && !fstat(fd, &status) && !is_probed(sites, &status))
            warn_once(
                warnings,
                "%s has been replaced, and the probes are on the old file; a process that loads the new "
                "one needs a new run",
                module->path);
    }
}

uint64_t bytes_at_site(const struct user_site *site)
{
    uint64_t bytes;

    return file_read_at(site->module->object->fd, &bytes, sizeof(bytes), breakpoint_file_offset(site)) ? bytes
                                                                                                       : 0;
}

const struct module *find_overwritten_file(const struct attachments *sites)
{
    bool is_suspect = false;

    VECTOR_FOR_EACH (site, sites) {
        if (site->kind != ATTACH_UPROBE)
            continue;

        const struct object *object = site->user.module->object;
        struct stat now;
        if (site == sites->items || !is_in_file(site - 1, &object->status))
            is_suspect = !fstat(object->fd, &now) && !timestamps_equal(now.st_ctim, object->status.st_ctim);
        if (is_suspect && bytes_at_site(&site->user) != site->user.first_bytes)
            return site->user.module;
    }
    return NULL;
}
