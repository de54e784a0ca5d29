#include "process/environment.h"

#include "base/file.h"
#include "base/text.h"
#include "elf/elf_symbols.h"
#include "process/mapped_file.h"
#include "process/process_memory.h"

enum {
    MAX_SETTINGS = 4096,
    MAX_SETTING_SIZE = 4096, /* a longer one is passed over */
};

struct search {
    int proc;
    bool is_past_program;
    uint64_t address; /* of `environ`; 0 until it is found */
};

/* The program is mapped lowest. If it has a copy of the variable, the C library uses that and not its own. */
static struct error *find_environ(void *context, const struct mapping_record *record)
{
    struct search *search = context;
    const char *name = path_base_name(record->path);
    AUTO(object) struct object *object = NULL;
    struct elf_symbol symbol;
    uint64_t bias;
    int fd = -1;

    if (search->address || !mapped_file_exists(record->path) ||
        (search->is_past_program && !has_prefix(name, "libc.so") && !has_prefix(name, "libc-2.") &&
         !has_prefix(name, "ld-musl")))
        return NULL;
    search->is_past_program = true;
    for (enum file_route route = 0; fd < 0 && route < FILE_ROUTE_COUNT; route++)
        fd = mapped_file_open(search->proc, record, route);
    if (fd < 0)
        return NULL;
    TRY(object_from_fd(fd, &object));
    if (object->header.e_ident[EI_CLASS] == ELFCLASS64 &&
        (elf_symbol_named(object, "environ", false, &symbol) ||
         elf_symbol_named(object, "__environ", false, &symbol)) &&
        object_load_bias(object, record->file_offset, record->start, &bias))
        search->address = bias + symbol.value;
    return NULL;
}

/* Returns 0 if it cannot be read. */
static uint64_t read_pointer(uint32_t pid, uint64_t address)
{
    uint64_t pointer;

    return process_memory_read(pid, address, &pointer, sizeof(pointer)) == sizeof(pointer) ? pointer : 0;
}

static void visit_copy(int proc, uint32_t pid, setting_visitor *visit, void *context)
{
    struct search search = {.proc = proc};
    char setting[MAX_SETTING_SIZE];

    error_free(procfs_visit_mappings(proc, pid, find_environ, &search));

    const uint64_t array = search.address ? read_pointer(pid, search.address) : 0;
    for (uint64_t i = 0, address;
         array && i < MAX_SETTINGS && (address = read_pointer(pid, array + i * sizeof(address))); i++)
        if (memchr(setting, '\0', process_memory_read(pid, address, setting, sizeof(setting))))
            visit(context, setting);
}

/* Returns the process whose fork this is, if that still runs the same program; else 0. */
static uint32_t forked_from(int proc, uint32_t pid)
{
    struct process_stat process;
    struct stat own, parents;

    return procfs_read_stat(proc, pid, &process) && !process.has_execed &&
                   !fstatat(proc, procfs_path(pid, "exe").text, &own, 0) &&
                   !fstatat(proc, procfs_path(process.parent, "exe").text, &parents, 0) &&
                   own.st_dev == parents.st_dev && own.st_ino == parents.st_ino
               ? process.parent
               : 0;
}

bool environment_visit(int proc, uint32_t pid, setting_visitor *visit, void *context)
{
    AUTO(stream) FILE *original = file_open_stream(proc, procfs_path(pid, "environ").text);
    AUTO_FREE char *setting = NULL;
    bool has_any = false, is_overwritten = false;

    for (size_t size = 0; original && getdelim(&setting, &size, '\0', original) > 0; has_any = true) {
        if (strchr(setting, '='))
            visit(context, setting);
        else
            is_overwritten = true;
    }
    if (!is_overwritten)
        return has_any;
    visit_copy(proc, pid, visit, context);

    /* A worker of nginx or PHP-FPM clears its copy too. */
    const uint32_t parent = forked_from(proc, pid);
    if (parent)
        visit_copy(proc, parent, visit, context);
    return true;
}
