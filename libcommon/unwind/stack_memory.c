#include "unwind/stack_memory.h"

/* An address further than this past the end of the copy is garbage rather than more stack. */
#define LARGEST_LIKELY_FRAME (UINT64_C(1) << 30)

bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *word)
{
    const struct stack_copy *copy = memory->copy;
    uint64_t position = 0;

    for (size_t i = 0; i < MIN(copy->span_count, MAX_STACK_SPANS); position += copy->spans[i++].size) {
        const uint64_t within = address - copy->spans[i].address;

        if (within < copy->spans[i].size && copy->spans[i].size - within >= sizeof(*word)) {
            struct reader reader = reader_at(memory->bytes, position + within);

            reader_copy(&reader, word, sizeof(*word));
            return !reader.failed;
        }
    }
    memory->read_past_limit |= copy->limit && address + sizeof(*word) - copy->limit < LARGEST_LIKELY_FRAME;
    return false;
}
