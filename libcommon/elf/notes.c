#include "elf/notes.h"

#define NT_STAPSDT 3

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

struct usdt_iterator usdt_notes(const struct object *object)
{
    GElf_Shdr base;

    return (struct usdt_iterator){
        .notes.bytes = object_section_bytes_named(object, ".note.stapsdt"),
        .base = object_section_named(object, ".stapsdt.base", &base) ? base.sh_addr : 0,
    };
}

static bool parse(struct bytes contents, uint64_t base, struct usdt_note *note)
{
    struct reader reader = reader_at(contents, 0);
    const uint64_t address = reader_u64(&reader);
    const uint64_t linked_base = reader_u64(&reader);
    const uint64_t semaphore = reader_u64(&reader);
    /* A tool that moves the sections after linking leaves the notes as they were. */
    const uint64_t shift = base && linked_base ? base - linked_base : 0;

    note->address = address + shift;
    note->semaphore = semaphore ? semaphore + shift : 0;
    note->provider = reader_string(&reader);
    note->name = reader_string(&reader);
    note->arguments = reader_string(&reader);
    return !reader.failed && address; /* the linker gives discarded code the address 0 */
}

bool usdt_notes_next(struct usdt_iterator *iterator, struct usdt_note *note)
{
    for (struct bytes contents; notes_find_next(&iterator->notes, 4, "stapsdt", NT_STAPSDT, &contents);)
        if (parse(contents, iterator->base, note))
            return true;
    return false;
}
