#include "runtimes/evaluator.h"

#include "base/map.h"
#include "elf/instruction.h"

/*
 * Other functions are jumped to at their starts, if at all. So one that the loop jumps into the middle of,
 * again and again, is a part of it. The bytes are not decoded: a false match has a random target, and seldom
 * hits one function twice.
 */
static void find_cold_parts(const struct object *object, const struct function_ranges *ranges,
                            struct evaluator *evaluator)
{
    enum {
        ENOUGH_JUMPS = 16
    };
    const struct function_range hot = evaluator->parts[0];
    const struct bytes code = object_loaded_range(object, hot.start, hot.end - hot.start);
    SCOPED(map) struct map jumps = {0};
    size_t found = 1;

    for (size_t at = 0; at < code.size && found < MAX_EVALUATOR_PARTS; at++) {
        uint64_t target;

        if (!instruction_may_jump(code, at, hot.start, &target))
            continue;

        const struct function_range *range = function_ranges_find(ranges, target);
        if (!range || range->start == hot.start || range->start == target)
            continue;

        const uintptr_t count = (uintptr_t)map_get(&jumps, range->start) + 1;
        if (map_put(&jumps, range->start, (void *)count) && count == ENOUGH_JUMPS)
            evaluator->parts[found++] = *range;
    }
}

void evaluator_find(struct evaluator *evaluator, const struct object *object, struct function_range function)
{
    AUTO_VECTOR struct function_ranges ranges = {0};
    AUTO(error) struct error *error = function_ranges_read(object, &ranges);

    *evaluator = (struct evaluator){.is_known = true, .parts = {function}};
    if (!error)
        find_cold_parts(object, &ranges, evaluator);
}

bool evaluator_has_frame(const struct evaluator *evaluator, const struct frame *frame)
{
    const struct object *object = frame->module->object;
    uint64_t elf_address;

    if (!object || !object_elf_address(object, frame_lookup_offset(frame), &elf_address))
        return false;
    for (size_t i = 0; i < MAX_EVALUATOR_PARTS; i++)
        if (elf_address >= evaluator->parts[i].start && elf_address < evaluator->parts[i].end)
            return true;
    return false;
}
