#include "symbols/dwarf_paths.h"

#include <dwarf.h>

enum {
    MAX_ENTRIES = 1 << 20,
    MAX_FIELDS = 16, /* DWARF 5 defines five */
};

struct field {
    uint64_t number;
    const char *string;
};

static struct field read_field(const struct dwarf_file *file, struct reader *header, uint64_t form,
                               size_t offset_size)
{
    switch (form) {
    case DW_FORM_string:
        return (struct field){0, reader_string(header)};
    case DW_FORM_line_strp:
        return (struct field){0, bytes_string_at(file->own.line_str, reader_unsigned(header, offset_size))};
    case DW_FORM_strp:
        return (struct field){0, bytes_string_at(file->own.str, reader_unsigned(header, offset_size))};
    case DW_FORM_udata:
        return (struct field){reader_uleb128(header), ""};
    case DW_FORM_data1:
        return (struct field){reader_u8(header), ""};
    case DW_FORM_data2:
        return (struct field){reader_u16(header), ""};
    case DW_FORM_data4:
        return (struct field){reader_u32(header), ""};
    case DW_FORM_data8:
        return (struct field){reader_u64(header), ""};
    case DW_FORM_data16:
        reader_take(header, 16);
        break;
    case DW_FORM_block:
        reader_take(header, reader_uleb128(header));
        break;
    default:
        header->failed = true;
    }
    return (struct field){0, ""};
}

/* DWARF 5: the meaning and form of each field, a count, and the entries. */
static bool read_described(struct path_entries *entries, const struct dwarf_file *file, struct reader *header,
                           size_t offset_size)
{
    const size_t field_count = reader_u8(header);
    uint64_t meanings[MAX_FIELDS], forms[MAX_FIELDS];

    if (field_count > MAX_FIELDS)
        return false;
    for (size_t i = 0; i < field_count; i++) {
        meanings[i] = reader_uleb128(header);
        forms[i] = reader_uleb128(header);
    }

    uint64_t count = reader_uleb128(header);
    if (count > MAX_ENTRIES || count > reader_left(header))
        return false;
    for (; count > 0; count--) {
        struct path_entry entry = {.name = ""};

        for (size_t i = 0; i < field_count; i++) {
            const struct field field = read_field(file, header, forms[i], offset_size);

            if (meanings[i] == DW_LNCT_path)
                entry.name = field.string;
            else if (meanings[i] == DW_LNCT_directory_index)
                entry.folder = field.number;
        }
        if (!VECTOR_PUSH(entries, entry))
            return false;
    }
    return !header->failed;
}

/* Before DWARF 5: entry 0 is implied, and an empty name ends the list. */
static bool read_fixed(struct path_entries *entries, struct reader *header, const char *first, bool are_files)
{
    struct path_entry entry = {.name = first};

    while (entries->count < MAX_ENTRIES && VECTOR_PUSH(entries, entry)) {
        if (!*(entry.name = reader_string(header)))
            return !header->failed;
        if (are_files) {
            entry.folder = reader_uleb128(header);
            reader_uleb128(header); /* time */
            reader_uleb128(header); /* size */
        }
    }
    return false;
}

bool source_paths_read(struct source_paths *paths, const struct dwarf_file *file, struct reader *header,
                       unsigned version, size_t offset_size)
{
    if (version >= 5)
        return read_described(&paths->folders, file, header, offset_size) &&
               read_described(&paths->files, file, header, offset_size);
    return read_fixed(&paths->folders, header, paths->build_folder, false) &&
           read_fixed(&paths->files, header, "", true);
}

void source_paths_deinit(struct source_paths *paths)
{
    free(paths->folders.items);
    free(paths->files.items);
}

static const char *slash_after(const char *folder)
{
    return *folder && folder[strlen(folder) - 1] != '/' ? "/" : "";
}

const char *source_paths_get(struct source_paths *paths, uint64_t index, struct arena *arena)
{
    struct path_entry *file = index < paths->files.count ? &paths->files.items[index] : NULL;

    if (!file || !*file->name)
        return NULL;
    if (*file->name == '/' || file->folder >= paths->folders.count)
        return file->name;
    if (!file->whole) {
        /* Folder 0 is the build folder itself. */
        const char *folder = paths->folders.items[file->folder].name;
        const char *base = file->folder && *folder != '/' ? paths->build_folder : "";

        file->whole = arena_printf(arena, "%s%s%s%s%s", base, slash_after(base), folder, slash_after(folder),
                                   file->name);
    }
    return file->whole;
}
