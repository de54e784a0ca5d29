#include "runtimes/python/python_image.h"

#include "base/map.h"
#include "elf/instruction.h"

#define EVALUATOR "_PyEval_EvalFrameDefault"

bool python_defines(const struct object *object, const char *name, struct elf_symbol *symbol)
{
    /* A program that is linked with libpython.a need not export it. */
    const bool thorough =
        !object_segment(object, PT_DYNAMIC) || object_section_named(object, PYTHON_RUNTIME_SECTION, NULL);

    return elf_symbol_named(object, name, thorough, symbol ?: &(struct elf_symbol){0});
}

/*
 * Other functions are jumped to at their starts, if at all. So one that the loop jumps into the middle of,
 * again and again, is a part of it. The bytes are not decoded: what only looks like a jump leads anywhere,
 * and seldom to one function twice.
 */
static void find_cold_parts(const struct object *object, const struct function_ranges *ranges,
                            struct python_evaluator *evaluator)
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

struct python_evaluator python_find_evaluator(const struct object *object)
{
    AUTO_VECTOR struct function_ranges ranges = {0};
    struct python_evaluator evaluator = {0};
    struct elf_symbol symbol;

    if (!python_defines(object, EVALUATOR, &symbol))
        return evaluator;
    evaluator.parts[0] = (struct function_range){symbol.value, symbol.value + symbol.size};

    AUTO(error) struct error *error = function_ranges_read(object, &ranges);
    if (!error)
        find_cold_parts(object, &ranges, &evaluator);
    return evaluator;
}

bool python_evaluator_holds(const struct python_evaluator *evaluator, uint64_t elf_address)
{
    for (size_t i = 0; i < MAX_EVALUATOR_PARTS; i++)
        if (elf_address >= evaluator->parts[i].start && elf_address < evaluator->parts[i].end)
            return true;
    return false;
}
