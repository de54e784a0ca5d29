#include "runtimes/python/greenlet.h"

#include "elf/elf_symbols.h"
#include "elf/plt.h"
#include "unwind/conventions.h"

#define FILE_PREFIX "_greenlet." /* Python finds a module by its file's name */

/* Returns the ELF address of the GOT slot that is used by the call that ends at `return_address`; or 0. */
static uint64_t slot_of_call(const struct object *file, uint64_t return_address)
{
    enum {
        CALL_VIA_SLOT = 0x15ff, /* call *slot(%rip), as with -fno-plt */
        SIZE = 6,
    };
    uint64_t stub;

    if (direct_call_target(file, return_address, &stub))
        return plt_stub_slot(file, stub);

    struct reader call = reader_at(object_loaded_range(file, return_address - SIZE, SIZE), 0);
    return file->header.e_machine == EM_X86_64 && reader_u16(&call) == CALL_VIA_SLOT
               ? return_address + (uint64_t)reader_signed(&call, sizeof(int32_t))
               : 0;
}

static bool has_relocation(struct reader relocations, uint64_t slot, uint32_t symbol_number)
{
    for (Elf64_Rela relocation; relocations_next(&relocations, &relocation);)
        if (relocation.r_offset == slot)
            return ELF64_R_SYM(relocation.r_info) == symbol_number;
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
           (has_relocation(relocations_in(file, DT_JMPREL), slot, number) ||
            has_relocation(relocations_in(file, DT_RELA), slot, number));
}
