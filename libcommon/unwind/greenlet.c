#include "unwind/greenlet.h"

#include "object/elf_symbols.h"
#include "unwind/plt.h"

#define FILE_PREFIX "_greenlet." /* Python finds a module by its file's name */

static bool has_relocation(const struct object *object, int64_t table_tag, int64_t size_tag, uint64_t slot,
                           uint32_t symbol_number)
{
    uint64_t table, size;

    if (!object_dynamic_entry(object, table_tag, &table) || !object_dynamic_entry(object, size_tag, &size))
        return false;
    for (struct reader reader = reader_at(object_loaded_range(object, table, size), 0);
         reader_left(&reader);) {
        Elf64_Rela relocation;

        reader_copy(&reader, &relocation, sizeof(relocation));
        if (relocation.r_offset == slot)
            return ELF64_R_SYM(relocation.r_info) == symbol_number;
    }
    return false;
}

/* Since version 1.0, that is the module's only use of PyObject_Call(). Its own functions may have no names.
 */
bool starts_greenlet(const char *file_name, const struct object *file, uint64_t return_address)
{
    const uint64_t slot =
        strncmp(file_name, FILE_PREFIX, strlen(FILE_PREFIX)) ? 0 : slot_of_call(file, return_address);
    uint32_t number;

    return slot && elf_dynamic_symbol_number(file, "PyObject_Call", &number) &&
           (has_relocation(file, DT_JMPREL, DT_PLTRELSZ, slot, number) ||
            has_relocation(file, DT_RELA, DT_RELASZ, slot, number));
}
