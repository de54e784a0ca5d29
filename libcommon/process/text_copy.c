#include "process/text_copy.h"

#include "base/file.h"
#include "process/process_memory.h"

enum {
    BLOCK_SIZE = 4096,
    MAX_BLOCKS = 64, /* that are compared, evenly spread */
    TOLERANCE = 64,  /* one in so many bytes may differ: breakpoints are copied too */
};

static bool is_code(const GElf_Phdr *segment)
{
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

static bool block_matches(uint32_t tid, const struct mapping *mapping, uint64_t position)
{
    const size_t size = MIN(BLOCK_SIZE, mapping->end - mapping->start - position);
    uint8_t in_file[BLOCK_SIZE], in_memory[BLOCK_SIZE];
    size_t differences = 0;

    if (process_memory_read(tid, mapping->start + position, in_memory, size) != size ||
        !file_read_at(mapping->module->object->fd, in_file, size, mapping->file_offset + position))
        return false;
    for (size_t i = 0; i < size; i++)
        differences += in_file[i] != in_memory[i];
    return differences <= size / TOLERANCE;
}

bool text_copy_check(uint32_t tid, const struct mapping *mapping)
{
    const struct object *object = mapping->module->object;
    const uint64_t file_start = mapping->start - mapping->file_offset;
    bool has_code = false;

    if (!object)
        return false;
    VECTOR_FOR_EACH (segment, &object->segments) {
        const uint64_t start = file_start + segment->p_offset;
        const struct mapping code = mapping_clip(*mapping, start, start + segment->p_filesz);
        const uint64_t size = is_code(segment) ? code.end - code.start : 0;

        for (uint64_t position = 0; position < size; position += MAX(size / MAX_BLOCKS, BLOCK_SIZE))
            if (!block_matches(tid, &code, position))
                return false;
        has_code |= size > 0;
    }
    return has_code;
}

static bool find_with_bias(uint32_t tid, const struct mapping *anonymous, const struct module *module,
                           uint64_t bias, struct mapping *copy)
{
    const uint64_t page = (uint64_t)getpagesize();

    VECTOR_FOR_EACH (segment, &module->object->segments) {
        const uint64_t start = bias + segment->p_vaddr;
        const struct mapping loaded = {.start = start - start % page,
                                       .end = align_up(start + segment->p_filesz, page),
                                       .file_offset = segment->p_offset - start % page,
                                       .module = module};

        *copy = mapping_clip(loaded, anonymous->start, anonymous->end);
        if (is_code(segment) && text_copy_check(tid, copy))
            return true;
    }
    return false;
}

bool text_copy_find(uint32_t tid, const struct mapping *anonymous, const struct mapping *neighbour,
                    struct mapping *copy)
{
    const struct object *object = neighbour->module ? neighbour->module->object : NULL;

    if (!object)
        return false;
    /* The neighbour's offset does not tell its segment: two may share a page, and it may be a gap between
     * them. */
    VECTOR_FOR_EACH (segment, &object->segments) {
        const uint64_t bias =
            neighbour->start - (neighbour->file_offset - segment->p_offset + segment->p_vaddr);

        if (segment->p_type == PT_LOAD && find_with_bias(tid, anonymous, neighbour->module, bias, copy))
            return true;
    }
    return false;
}
