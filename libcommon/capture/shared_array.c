#include "capture/shared_array.h"

#include <errno.h>
#include <sys/mman.h>

struct error *shared_array_init(struct shared_array *array, const struct bpf_object *bpf, const char *name)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(bpf, name);
    const size_t size = align_up(bpf_map__value_size(map), 8) * bpf_map__max_entries(map);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    if (memory == MAP_FAILED)
        return error_errno(errno, "cannot map the BPF table %s", name);
    *array = (struct shared_array){memory, size};
    return NULL;
}

void shared_array_deinit(struct shared_array *array)
{
    if (array->memory)
        munmap(array->memory, array->size);
}
