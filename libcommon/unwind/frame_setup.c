#include "unwind/frame_setup.h"

#include "base/clock.h"
#include "base/hash.h"
#include "process/process_memory.h"
#include "unwind/code_walk.h"
#include "unwind/conventions.h"

/* Generated code is replaced at the same address, and pids are reused. */
#define CACHE_LIFETIME (10 * SECOND)

enum {
    WORD = sizeof(uint64_t),
};

void frame_setup_cache_deinit(struct frame_setup_cache *cache)
{
    decoder_free(cache->decoder);
    map_deinit(&cache->by_frame);
}

static size_t read_process(const void *tid, uint64_t address, void *buffer, size_t size)
{
    return process_memory_read(*(const uint32_t *)tid, address, buffer, size);
}

/* A callee may have moved its return address down to make room, as an interpreter does for local variables.
 * Then it has kept its caller's true stack pointer, next to its own frame record. */
static bool had_stack_pointer(const struct frame_setup_query *query, uint64_t wanted)
{
    const uint64_t sp = query->state->registers.value[REGISTER_SP];
    uint64_t kept;

    return sp == wanted ||
           (query->frame->after_call && stack_memory_read(query->memory, sp - 3 * (uint64_t)WORD, &kept) &&
            kept == wanted);
}

/* A generated function with an endless loop, as many a thread has, has no epilogue. */
static bool find_record_by_prologue(struct decoder *decoder, struct code code, uint64_t pc,
                                    struct frame_record *record)
{
    enum {
        LONGEST_FUNCTION = 16 * 1024,
        PAGE = 4096,
    };
    uint8_t bytes[LONGEST_FUNCTION];
    size_t reach = LONGEST_FUNCTION - PAGE + pc % PAGE;

    while (reach && code.read(code.source, pc - reach, bytes, reach) != reach)
        reach -= MIN(reach, PAGE);
    *record = (struct frame_record){{.base = REGISTER_SP}, .exists = true};
    return last_prologue_sets_frame_pointer(decoder, (struct bytes){bytes, reach}, &record->place.offset);
}

static enum frame_setup read_code(struct decoder *decoder, const struct frame_setup_query *query)
{
    const struct frame *frame = query->frame;
    const struct object *file = frame->module ? frame->module->object : NULL;
    const struct code code = file ? code_in_file(file) : (struct code){read_process, &query->tid};
    uint64_t pc = frame->address;
    struct frame_record record;

    /* Where a file was mapped, or we do not know what was, the process may by now have another's code. */
    if (!file && frame->kind != FRAME_ANONYMOUS && !(frame->module && frame->module->special))
        return SETUP_UNKNOWN;
    if ((file && !object_elf_address(file, frame->offset, &pc)) ||
        !(code_walk_frame_record(decoder, code, pc, &record) ||
          (!file && find_record_by_prologue(decoder, code, pc, &record))))
        return SETUP_UNKNOWN;
    if (record.place.base == REGISTER_FP)
        return record.place.offset ? SETUP_UNKNOWN : SETUP_DONE;
    if (record.place.base != REGISTER_SP)
        return record.exists ? SETUP_UNKNOWN : SETUP_OTHER_FRAME;
    if (!record.exists)
        return record.place.offset == -WORD ? SETUP_NOT_BEGUN
               : record.place.offset == 0   ? SETUP_FP_PUSHED
               : record.place.offset > 0    ? SETUP_OTHER_FRAME
                                            : SETUP_UNKNOWN;
    return had_stack_pointer(query,
                             query->state->registers.value[REGISTER_FP] - (uint64_t)record.place.offset)
               ? SETUP_DONE
               : SETUP_UNKNOWN;
}

enum frame_setup frame_setup_find(struct frame_setup_cache *cache, const struct frame_setup_query *query)
{
    const uint64_t key = hash_bytes(query->frame, sizeof(*query->frame)) ^ hash_word(query->pid);

    if (query->time > cache->since + CACHE_LIFETIME) {
        map_deinit(&cache->by_frame);
        cache->since = query->time;
    }

    /* Stored plus one, since a map cannot hold 0. */
    const uintptr_t cached = (uintptr_t)map_get(&cache->by_frame, key);
    if (cached)
        return (enum frame_setup)(cached - 1);
    if (!cache->decoder)
        error_free(decoder_new(&cache->decoder));

    const enum frame_setup setup = cache->decoder ? read_code(cache->decoder, query) : SETUP_UNKNOWN;
    return map_put(&cache->by_frame, key, (void *)((uintptr_t)setup + 1)) ? setup : SETUP_UNKNOWN;
}
