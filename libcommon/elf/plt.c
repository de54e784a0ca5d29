/*
 * Linkers differ in the size and order of stubs, so each is known by its code: it jumps through a slot, and
 * the relocation of that slot names the function.
 */
#include "elf/plt.h"

#include "base/map.h"
#include "elf/elf_symbols.h"

#define MAX_STUB_SIZE 24

struct stub {
    uint64_t size;
    uint64_t slot; /* an ELF address */
};

static bool skip(struct reader *code, const char *bytes, size_t size)
{
    struct reader ahead = *code;
    const struct bytes found = reader_take(&ahead, size);

    if (ahead.failed || memcmp(found.data, bytes, size) != 0)
        return false;
    *code = ahead;
    return true;
}

/* [endbr64] [bnd] jmp *slot(%rip) [push $index; jmp header] */
static bool decode_x86_64(struct reader code, uint64_t elf_address, struct stub *stub)
{
    skip(&code, "\xf3\x0f\x1e\xfa", 4);
    skip(&code, "\xf2", 1);
    if (elf_address % 8 || !skip(&code, "\xff\x25", 2))
        return false;

    const int64_t distance = reader_signed(&code, 4);
    stub->slot = elf_address + code.position + (uint64_t)distance;
    if (skip(&code, "\x68", 1))
        reader_take(&code, 9);
    stub->size = code.position;
    return !code.failed;
}

/* [bti c] adrp x16, page; ldr x17, [x16, #offset]; add x16, x16, #offset; [autia1716] br x17 */
static bool decode_arm64(struct reader code, uint64_t elf_address, struct stub *stub)
{
    skip(&code, "\x5f\x24\x03\xd5", 4);

    const uint64_t page = (elf_address + code.position) & ~UINT64_C(0xfff);
    const uint32_t adrp = reader_u32(&code), load = reader_u32(&code);
    const int64_t pages =
        (int64_t)((adrp >> 3 & 0xffffc) | (adrp >> 29 & 3)) - (int64_t)(adrp >> 3 & 0x100000);

    reader_u32(&code);
    skip(&code, "\x9f\x21\x03\xd5", 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211 ||
        !skip(&code, "\x20\x02\x1f\xd6", 4))
        return false;
    *stub = (struct stub){code.position, page + (uint64_t)pages * 4096 + (uint64_t)(load >> 10 & 0xfff) * 8};
    return true;
}

static bool decode(const struct object *program, struct reader code, uint64_t elf_address, struct stub *stub)
{
    return (program->header.e_machine == EM_X86_64 ? decode_x86_64 : decode_arm64)(code, elf_address, stub);
}

uint64_t plt_stub_slot(const struct object *program, uint64_t elf_address)
{
    uint8_t code[MAX_STUB_SIZE];
    const struct bytes bytes = {code, object_read(program, elf_address, code, sizeof(code))};
    struct stub stub;

    return decode(program, reader_at(bytes, 0), elf_address, &stub) ? stub.slot : 0;
}

static bool name_slots(const struct object *program, int64_t table_tag, int64_t size_tag, struct map *names)
{
    const struct elf_symbol_iterator symbols = elf_symbols(program, ELF_DYNSYM);
    uint64_t table, size;

    if (!object_dynamic_entry(program, table_tag, &table) || !object_dynamic_entry(program, size_tag, &size))
        return true;

    /* Relative relocations come first and name nothing. They may be millions. */
    uint64_t relative;
    if (table_tag != DT_RELA || !object_dynamic_entry(program, DT_RELACOUNT, &relative))
        relative = 0;
    relative = MIN(relative, size / sizeof(Elf64_Rela)) * sizeof(Elf64_Rela);

    struct reader relocations = reader_at(object_loaded_range(program, table + relative, size - relative), 0);
    for (Elf64_Rela relocation; relocations_next(&relocations, &relocation);) {
        struct reader entry =
            reader_at(symbols.entries.bytes, ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym));
        const char *name = bytes_string_at(symbols.names, reader_u32(&entry));
        if (*name && !map_put(names, relocation.r_offset, (void *)name))
            return false;
    }
    return true;
}

static void list_section(const struct object *program, const char *section, const struct map *names,
                         struct text *list)
{
    GElf_Shdr header = {0};
    const struct bytes code = object_section_bytes(program, object_section_named(program, section, &header));

    for (uint64_t at = 0; at < code.size; at += 4) {
        const struct reader rest = reader_at((struct bytes){code.data + at, code.size - at}, 0);
        const uint64_t start = header.sh_addr + at;
        struct stub stub;

        if (!decode(program, rest, start, &stub))
            continue;

        const char *name = map_get(names, stub.slot);
        if (name && read_budget_covers(&program->cache->budget, list->chars.count + strlen(name))) {
            text_append_bytes(list, (const uint64_t[]){start, start + stub.size}, 2 * sizeof(uint64_t));
            text_append_bytes(list, name, strlen(name) + 1);
        }
        at += (stub.size - 1) / 4 * 4;
    }
}

void plt_list(const struct object *program, struct text *list)
{
    static const char *const sections[] = {".plt", ".plt.got", ".plt.sec"};
    SCOPED(map) struct map names = {0}; /* by slot */

    if (program->header.e_ident[EI_CLASS] != ELFCLASS64 ||
        (program->header.e_machine != EM_X86_64 && program->header.e_machine != EM_AARCH64))
        return;
    list->failed |= !name_slots(program, DT_JMPREL, DT_PLTRELSZ, &names) ||
                    !name_slots(program, DT_RELA, DT_RELASZ, &names);
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
        list_section(program, sections[i], &names, list);
}
