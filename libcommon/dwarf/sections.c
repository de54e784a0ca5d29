/*
 * Left alone, libdw reads and decompresses every section that it knows, whatever size it claims, and opens
 * the path in .gnu_debugaltlink. It has no option against either, but it skips sections without contents.
 * So we load the wanted ones under our own limits, and the rest pass for SHT_NOBITS while libdw looks.
 * Only libelf's copy of the headers changes.
 *
 * One way to a foreign path remains: asking libdw for a skeleton unit's `subdie` opens its .dwo file.
 */
#include "dwarf/sections.h"

#include <stdio.h>

#include "elf/debug_sup.h"

NAMED_VECTOR(hidden_sections, struct elf_section); /* with their true headers */

static bool has_zlib_magic(struct bytes bytes)
{
    return bytes.size >= 4 && !memcmp(bytes.data, "ZLIB", 4);
}

/* A compressed .zdebug section is "ZLIB", its full size in 8 big-endian bytes, and a zlib stream. */
static struct bytes gnu_compressed_bytes(const struct object *object, Elf_Scn *section)
{
    struct bytes bytes = object_section_bytes(object, section);
    struct reader size = reader_at(bytes, 4);

    if (!has_zlib_magic(bytes))
        return bytes;
    if (!object_spend_budget(object, __builtin_bswap64(reader_u64(&size))) ||
        elf_compress_gnu(section, 0, 0) < 0)
        return (struct bytes){0};
    /* libdw would decompress a second layer, with no limit. */
    bytes = object_section_bytes(object, section);
    return has_zlib_magic(bytes) ? (struct bytes){0} : bytes;
}

static Elf_Scn *find_part(const struct object *object, const char *prefix, const char *part)
{
    char name[32];

    snprintf(name, sizeof(name), "%s%s", prefix, part);
    return object_section_named(object, name, NULL);
}

static struct bytes load_part(const struct object *object, const char *part, Elf_Scn **section)
{
    if ((*section = find_part(object, ".debug_", part)))
        return object_section_bytes(object, *section);
    *section = find_part(object, ".zdebug_", part);
    return gnu_compressed_bytes(object, *section);
}

struct bytes object_debug_bytes(const struct object *object, const char *part)
{
    return load_part(object, part, &(Elf_Scn *){NULL});
}

/* `shown` is a set of section indexes. */
static bool hide_all_but(Elf *elf, const struct map *shown, struct hidden_sections *hidden)
{
    size_t names;

    if (elf_getshdrstrndx(elf, &names))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            return false;

        const char *name = elf_strptr(elf, names, header.sh_name);
        if (!name || !strstr(name, "debug") || map_get(shown, elf_ndxscn(section)))
            continue;
        if (!VECTOR_PUSH(hidden, (struct elf_section){section, header}))
            return false;
        header.sh_type = SHT_NOBITS;
        if (!gelf_update_shdr(section, &header))
            return false;
    }
    return true;
}

Dwarf *object_dwarf_begin(const struct object *object, const char *const *parts)
{
    SCOPED(map) struct map shown = {0};
    AUTO_VECTOR struct hidden_sections hidden = {0};

    for (Elf_Scn *section; *parts; parts++)
        if (load_part(object, *parts, &section).size && !map_put(&shown, elf_ndxscn(section), section))
            return NULL;

    Dwarf *dwarf = shown.count && hide_all_but(object->elf, &shown, &hidden)
                       ? dwarf_begin_elf(object->elf, DWARF_C_READ, NULL)
                       : NULL;
    VECTOR_FOR_EACH (entry, &hidden)
        gelf_update_shdr(entry->handle, &entry->header);
    return dwarf;
}

bool object_has_debug_part(const struct object *object, const char *part)
{
    return find_part(object, ".debug_", part) || find_part(object, ".zdebug_", part);
}

bool object_has_dwarf(const struct object *object)
{
    return object_has_debug_part(object, "info");
}

struct dwarf_altlink object_dwarf_altlink(const struct object *object)
{
    const struct debug_sup sup = object_debug_sup(object);
    struct reader link = reader_at(object_section_bytes_named(object, ".gnu_debugaltlink"), 0);
    const char *path = reader_string(&link);

    if (link.failed && !sup.is_supplementary)
        return (struct dwarf_altlink){sup.path, sup.checksum};
    return (struct dwarf_altlink){path, build_id_from_bytes(reader_take(&link, reader_left(&link)))};
}
