/* Sections that are marked SHF_COMPRESSED, with zlib or zstd. */
#pragma once

#include "elf/object.h"

/* Makes it a plain section for libelf, and so for libdw. False if it is damaged, or too large. */
bool section_decompress(const struct object *object, Elf_Scn *section);
