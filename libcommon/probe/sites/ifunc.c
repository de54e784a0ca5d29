#include "probe/sites/ifunc.h"

#include <fcntl.h>

#include "base/file.h"
#include "bpf/abi/arch.h"
#include "elf/elf_symbols.h"
#include "probe/sites/resolver_child.h"

/* Finds a slot that the loader fills with what `resolver` returns. */
static bool find_slot(const struct object *object, uint64_t resolver, uint64_t *slot)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC))
            continue;

        for (struct reader entries = reader_at(object_section_bytes(object, section), 0);
             reader_left(&entries);) {
            Elf64_Rela entry;

            reader_copy(&entries, &entry, sizeof(entry));
            if (ELF64_R_TYPE(entry.r_info) == ARCH_RELOCATION_IFUNC && (uint64_t)entry.r_addend == resolver) {
                *slot = entry.r_offset;
                return true;
            }
        }
    }
    return false;
}

static bool read_slot(int proc, const struct user_file *file, uint64_t resolver, uint64_t *implementation)
{
    uint64_t slot, address, unrelocated = 0;
    char path[32];

    if (!file->tid || !find_slot(file->module.object, resolver, &slot))
        return false;
    snprintf(path, sizeof(path), "%u/mem", file->tid);

    AUTO_CLOSE int memory = openat(proc, path, O_RDONLY | O_CLOEXEC);
    if (memory < 0 || !file_read_at(memory, &address, sizeof(address), file->bias + slot))
        return false;
    object_read(file->module.object, slot, &unrelocated, sizeof(unrelocated));
    *implementation = address - file->bias;
    return address != unrelocated;
}

/* glibc's resolvers read a private structure of their loader, so ours would mislead another glibc's. */
static bool needs_another_loader(const struct module *module)
{
    if (!elf_imports(module->object, "_rtld_global_ro"))
        return false;

    const struct load_list host = {.environment.root = -1};
    AUTO(object) struct object *ours = load_list_search(&host, object_soname(module->object));
    return !ours || !build_id_matches(&ours->build_id, &module->build_id);
}

static struct error *ask_child(const struct module *module, uint64_t resolver, uint64_t *implementation)
{
    const struct object *object = module->object;
    uint64_t slot;

    if (object_is_program(object)) {
        /* Only a slot makes sure that the resolver runs before main() does. */
        if (!find_slot(object, resolver, &slot))
            return error_new("the program never calls it");
        return resolver_run_in_program(object, resolver, implementation);
    }
    if (needs_another_loader(module))
        return error_new("its resolver needs another glibc than this system's");
    return resolver_run_in_library(object, resolver, implementation);
}

struct error *ifunc_resolve(int proc, const struct user_file *file, uint64_t resolver,
                            uint64_t *implementation)
{
    uint64_t file_offset;

    if (!read_slot(proc, file, resolver, implementation)) {
        struct error *error = ask_child(&file->module, resolver, implementation);

        if (error)
            return error_advise(error, "name one of its implementations%s",
                                file->tid ? "" : ", or give a running process with -p");
    }
    if (!object_file_offset(file->module.object, *implementation, &file_offset))
        return error_new("it lies outside that file, perhaps in the vDSO; probe a caller");
    return NULL;
}
