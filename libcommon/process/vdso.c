#include "process/vdso.h"

#include <sys/auxv.h>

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
