#include "elf/tls.h"

#include "bpf/abi/arch.h"
#include "elf/elf_symbols.h"

/* A variable that cannot be interposed is relocated without a symbol. `own` is NULL if it is imported. */
static struct tls_route route_by(const Elf64_Rela *relocation, uint32_t number, const struct elf_symbol *own)
{
    const bool is_named = number && ELF64_R_SYM(relocation->r_info) == number;
    const bool is_own_block = own && !ELF64_R_SYM(relocation->r_info);
    const bool is_it =
        is_named ? !relocation->r_addend : is_own_block && (uint64_t)relocation->r_addend == own->value;
    struct tls_route route = {.slot = relocation->r_offset, .offset = own ? (int64_t)own->value : 0};

    switch (ELF64_R_TYPE(relocation->r_info)) {
    case ARCH_RELOCATION_TLS_OFFSET:
        route.model = is_it ? TLS_OFFSET_IN_SLOT : TLS_ABSENT;
        break;
    case ARCH_RELOCATION_TLS_DESCRIPTOR:
        route.model = is_it ? TLS_DESCRIPTOR : TLS_ABSENT;
        break;
    case ARCH_RELOCATION_TLS_MODULE:
        route.model = is_named ? TLS_INDEX_IN_SLOT : is_own_block ? TLS_MODULE_IN_SLOT : TLS_ABSENT;
        break;
    default:
        break;
    }
    return route;
}

static void try_relocations(struct reader relocations, uint32_t number, const struct elf_symbol *own,
                            struct tls_route *best)
{
    for (Elf64_Rela relocation; relocations_next(&relocations, &relocation);) {
        const struct tls_route route = route_by(&relocation, number, own);
        /* The models are in order of how little they assume. */
        if (route.model && (!best->model || route.model < best->model))
            *best = route;
    }
}

struct tls_route tls_route_to(const struct object *object, const char *name)
{
    const GElf_Phdr *segment = object_segment(object, PT_TLS);
    const bool is_program = object_is_program(object);
    struct tls_route route = {0};
    struct elf_symbol symbol;
    uint32_t number;

    if (object->header.e_machine != ARCH_ELF_MACHINE || object->header.e_ident[EI_CLASS] != ELFCLASS64)
        return route;

    const bool is_own =
        segment && elf_symbol_named(object, name, is_program, &symbol) && symbol.type == STT_TLS;
    if (is_own && is_program) {
        const uint64_t block =
            arch_tls_block_offset(segment->p_vaddr, segment->p_memsz, MAX(segment->p_align, 1));

        return (struct tls_route){.model = TLS_FIXED, .offset = (int64_t)(block + symbol.value)};
    }
    if (elf_dynamic_symbol_number(object, name, &number)) {
        try_relocations(relocations_in(object, DT_RELA), number, is_own ? &symbol : NULL, &route);
        try_relocations(relocations_in(object, DT_JMPREL), number, is_own ? &symbol : NULL, &route);
    }
    return route;
}

uint64_t tls_own_offset_slot(const struct object *object)
{
    struct reader relocations = relocations_in(object, DT_RELA);

    for (Elf64_Rela relocation; relocations_next(&relocations, &relocation);)
        if (relocation.r_info == ELF64_R_INFO(0, ARCH_RELOCATION_TLS_OFFSET))
            return relocation.r_offset;
    return 0;
}
