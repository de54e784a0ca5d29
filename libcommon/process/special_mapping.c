#include "process/special_mapping.h"

#include <stdio.h>
#include <sys/auxv.h>

#define VSYSCALL_START UINT64_C(0xffffffffff600000) /* on x86-64; no other has user code up there */
#define VSYSCALL_SIZE 4096
#define MAX_RECORDED_NAME 15 /* a perf record cuts the name there */

/* A module's path is the kernel's name without its brackets. */
#define SPECIAL(kind, text) [kind] = {.path = (text), .name = (text), .root = -1, .special = (kind)}

static const struct module modules[] = {
    SPECIAL(SPECIAL_VDSO, "vdso"),       SPECIAL(SPECIAL_VSYSCALL, "vsyscall"),
    SPECIAL(SPECIAL_UPROBES, "uprobes"), SPECIAL(SPECIAL_UPROBES_TRAMPOLINE, "uprobes-trampoline"),
    SPECIAL(SPECIAL_SIGPAGE, "sigpage"), SPECIAL(SPECIAL_VECTORS, "vectors"),
};

const struct module *special_mapping_named(const char *name)
{
    for (size_t i = NOT_SPECIAL + 1; name[0] == '[' && i < ARRAY_SIZE(modules); i++) {
        char known[MAX_RECORDED_NAME + 1];

        if (snprintf(known, sizeof(known), "[%s]", modules[i].path) > 0 &&
            !strncmp(name, known, MAX_RECORDED_NAME))
            return &modules[i];
    }
    return NULL;
}

const struct module *special_mapping_at(uint64_t address, uint64_t *start)
{
    *start = VSYSCALL_START;
    return address - VSYSCALL_START < VSYSCALL_SIZE ? &modules[SPECIAL_VSYSCALL] : NULL;
}

struct object *vdso_open(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct object *object = NULL;

    if (!image)
        return NULL;

    /* The section headers come last. */
    const size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    error_free(object_from_bytes((struct bytes){(const uint8_t *)image, size}, &object));
    return object;
}
