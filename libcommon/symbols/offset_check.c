#include "symbols/offset_check.h"

#include "elf/code_segments.h"

/* clang claims to list all calls of a function, and leaves out virtual ones and those that it adds itself. */
#define UNLISTED_PER_HIT 8
#define MIN_UNLISTED 2

#define MAX_PENDING 128 /* more would cost time and not change the result */

void offset_check_deinit(struct offset_check *check)
{
    map_deinit(&check->pending);
    free(check->candidates.items);
}

/* A recording's module may have an object, but only a local file with the same id. No vDSO is patched. */
bool offset_check_is_needed(const struct module *module)
{
    return !module->object || (module->identity && !module->special);
}

struct error *offset_check_add_return(struct offset_check *check, uint64_t file_offset)
{
    const uintptr_t count = (uintptr_t)map_get(&check->pending, file_offset) + 1;

    if (count > 1 || check->pending.count < MAX_PENDING)
        TRY_ALLOC(map_put(&check->pending, file_offset, (void *)count));
    return NULL;
}

static void find_candidates(struct offset_check *check)
{
    const struct object *file = locator_file(check->locator, check->module, 0);

    for (size_t i = 1; file; file = locator_local_file(check->locator, check->module, i++))
        if (!VECTOR_PUSH(&check->candidates,
                         (struct offset_candidate){.file = file, .has_code = object_has_code(file)}))
            break;
    check->has_candidates = true;
}

static bool convert(const struct offset_check *check, const struct offset_candidate *candidate,
                    uint64_t file_offset, uint64_t *elf_address)
{
    return module_biased_address(check->module, candidate->file, file_offset, elf_address) ||
           (candidate->has_code ? object_elf_address : object_code_address)(candidate->file, file_offset,
                                                                            elf_address);
}

/* Signal trampolines, makecontext() and coroutines put a function's start where a return address belongs. */
static bool is_function_start(struct module_symbols *symbols, uint64_t elf_address)
{
    struct function function;

    return (module_symbols_function_start(symbols, elf_address, &function.start) ||
            module_symbols_function(symbols, elf_address, false, &function)) &&
           elf_address - function.start <= 1;
}

/* A walk by frame pointer, in code that has none, may take a pointer to data for a return address. */
static bool is_data(const struct object *file, uint64_t elf_address)
{
    VECTOR_FOR_EACH (segment, &file->segments)
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_X) &&
            elf_address - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

static void score_return(const struct offset_check *check, struct offset_candidate *candidate,
                         struct module_symbols *symbols, uint64_t file_offset, uint64_t count)
{
    enum return_site site = RETURN_SITE_UNKNOWN;
    uint64_t elf_address;

    if (!convert(check, candidate, file_offset - 1, &elf_address)) {
        candidate->misses += candidate->has_code ? count : 0;
        return;
    }
    elf_address++;
    VECTOR_FOR_EACH (other, &check->candidates)
        site = site ?: return_site_at(other->file, elf_address);

    const bool is_by_dwarf = site == RETURN_SITE_UNKNOWN;
    if (is_by_dwarf)
        site = module_symbols_return_site(symbols, elf_address);
    if (site == RETURN_SITE_YES) {
        candidate->hits += count;
    } else if (site == RETURN_SITE_NO && !is_function_start(symbols, elf_address)) {
        const bool is_weak = is_by_dwarf || is_data(candidate->file, elf_address);

        *(is_weak ? &candidate->unlisted : &candidate->misses) += count;
        candidate->distinct_unlisted += is_weak;
    }
}

/* Some misses are normal: a recording does not say which frames a signal interrupted. */
static bool fits(const struct offset_candidate *candidate)
{
    return candidate->misses <= candidate->hits &&
           (candidate->distinct_unlisted < MIN_UNLISTED ||
            candidate->unlisted <= UNLISTED_PER_HIT * candidate->hits);
}

bool offset_check_elf_address(struct offset_check *check, struct module_symbols *symbols,
                              uint64_t file_offset, uint64_t *elf_address)
{
    bool program_fits = false, is_known = false;

    if (!check->has_candidates)
        find_candidates(check);
    VECTOR_FOR_EACH (candidate, &check->candidates) {
        MAP_FOR_EACH (slot, &check->pending)
            score_return(check, candidate, symbols, slot->key, (uintptr_t)slot->value);
        program_fits |= candidate->has_code && fits(candidate);
    }
    map_deinit(&check->pending);

    /* A debug file's offsets are only inferred, so a file with code is preferred. */
    VECTOR_FOR_EACH (candidate, &check->candidates) {
        uint64_t converted;

        if (candidate->has_code != program_fits || !fits(candidate) ||
            !convert(check, candidate, file_offset, &converted))
            continue;
        if (is_known && converted != *elf_address)
            return false;
        *elf_address = converted;
        is_known = true;
    }
    return is_known;
}

bool offset_check_has_failed(const struct offset_check *check)
{
    VECTOR_FOR_EACH (candidate, &check->candidates)
        if (fits(candidate))
            return false;
    return check->candidates.count;
}
