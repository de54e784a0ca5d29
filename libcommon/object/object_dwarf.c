#include "object/object.h"

Dwarf *object_dwarf(struct object *object)
{
    if (!object->tried_dwarf) {
        object->tried_dwarf = true;
        object->dwarf = dwarf_begin_elf(object->elf, DWARF_C_READ, NULL);
        if (!object_is_intact(object))
            dwarf_end(TAKE(object->dwarf));
    }
    return object->dwarf;
}
