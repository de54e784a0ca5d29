#include "elf/notes.h"

#include <string.h>

bool notes_find_next(struct reader *notes, uint64_t alignment, const char *owner, uint32_t type,
                     struct bytes *contents)
{
    alignment = alignment == 8 ? 8 : 4;
    while (reader_left(notes)) {
        const uint32_t name_size = reader_u32(notes);
        const uint32_t size = reader_u32(notes);
        const uint32_t its_type = reader_u32(notes);
        const struct bytes name = reader_take(notes, name_size);

        reader_align(notes, alignment);
        *contents = reader_take(notes, size);
        reader_align(notes, alignment);
        if (its_type == type && !strcmp(bytes_string_at(name, 0), owner))
            return true;
    }
    return false;
}
