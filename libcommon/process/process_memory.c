#include "process/process_memory.h"

static bool terminate(char *buffer, size_t size, size_t length)
{
    buffer[size - 1] = '\0';
    return length >= size - 1 || memchr(buffer, '\0', length);
}

/* Only code mappings are recorded, but the file's other segments lie at known distances from its code. */
static bool read_beside(const struct frame *code, uint64_t address, char *buffer, size_t size)
{
    const struct object *object = code->kind == FRAME_FILE ? code->module->object : NULL;
    uint64_t bias;

    if (!object || !object_load_bias(object, code->offset, code->address, &bias))
        return false;
    VECTOR_FOR_EACH (data, &object->segments)
        if (data->p_type == PT_LOAD && !(data->p_flags & PF_W) &&
            address - bias - data->p_vaddr < data->p_filesz)
            return terminate(buffer, size, object_read(object, address - bias, buffer, size)) &&
                   object_is_intact(object);
    return false;
}

bool late_string_from_file(const struct address_space *space, uint64_t time, uint64_t address, char *buffer,
                           size_t size)
{
    struct frame below, above;

    address_space_neighbours(space, address, time, &below, &above);
    return read_beside(&below, address, buffer, size) || read_beside(&above, address, buffer, size);
}

bool late_string_from_process(uint32_t tid, uint64_t address, char *buffer, size_t size)
{
    const size_t length = process_memory_read(tid, address, buffer, size);

    return length && terminate(buffer, size, length);
}
