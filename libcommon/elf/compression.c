#include "elf/compression.h"

#include <zstd.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* libelf knows zstd only from 0.189 on. It lets us swap a section's buffer, and does not free ours. */
static bool decompress_zstd(const struct object *object, Elf_Scn *section, const GElf_Chdr *compression)
{
    const size_t skipped = gelf_fsize(object->elf, ELF_T_CHDR, 1, EV_CURRENT);
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Shdr header;

    if (!data || data->d_size < skipped || !gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS)
        return false;

    void *plain = arena_alloc(&object->parts->bytes, compression->ch_size);
    const bool is_sound =
        plain && ZSTD_decompress(plain, compression->ch_size, (const uint8_t *)data->d_buf + skipped,
                                 data->d_size - skipped) == compression->ch_size;

    /* A damaged section becomes empty, or each new attempt would take its memory again. */
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = is_sound ? compression->ch_size : 0;
    if (!gelf_update_shdr(section, &header))
        return false;
    data->d_buf = plain;
    data->d_size = header.sh_size;
    data->d_type = ELF_T_BYTE;
    return is_sound;
}

bool section_decompress(const struct object *object, Elf_Scn *section)
{
    GElf_Chdr compression;

    if (!gelf_getchdr(section, &compression) || !object_pay_for_part(object, compression.ch_size))
        return false;
    return elf_compress(section, 0, 0) >= 0 ||
           (compression.ch_type == ELFCOMPRESS_ZSTD && decompress_zstd(object, section, &compression));
}
