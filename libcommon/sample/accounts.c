#include "sample/accounts.h"

#include <stdio.h>

#include "base/hash.h"
#include "runtimes/frame_names.h"

void accounts_deinit(struct accounts *accounts)
{
    map_deinit_with_values(&accounts->nameless);
    map_deinit_with_values(&accounts->truncations_by_file);
}

/* `name` stands in where there is no `file`, as for a frame that was read from a recording. */
static struct error *add_file_gap(struct accounts *accounts, enum stack_end end,
                                  const struct nameless_file *file, const char *name, uint64_t value)
{
    struct map *map = end == STACK_WHOLE ? &accounts->nameless : &accounts->truncations_by_file;
    const char *description = file ? file->description : name ?: "no known file";
    const size_t size = strlen(description) + 1;
    const uint64_t key = hash_bytes(description, size) + end;
    struct file_gap *entry = map_get(map, key);

    if (!entry) {
        AUTO_FREE struct file_gap *fresh = calloc(1, sizeof(*fresh) + size);

        TRY_ALLOC(fresh && map_put(map, key, fresh));
        entry = TAKE(fresh);
        entry->end = end;
        entry->is_in_file = file;
        entry->cause = file ? file->cause : NAMELESS_NO_SYMBOLS;
        memcpy(entry->description, description, size);
    }
    if (entry->last_row != accounts->rows)
        entry->stacks += value;
    entry->frames += value;
    accounts->needs.memory = MAX(accounts->needs.memory, file ? file->memory_need : 0);
    entry->last_row = accounts->rows;
    return NULL;
}

/* Whether any file could give the frame a name. */
static bool could_be_named(const struct frame *frame)
{
    return frame->kind != FRAME_KERNEL && frame->kind != FRAME_NAMED &&
           !(frame->module && frame->module->special);
}

/* `counted` has a bit for each language that this stack has been counted for. */
static void note_unread_language(struct accounts *accounts, const struct named_frame *named, uint64_t value,
                                 uint32_t *counted)
{
    const enum unread_language language = unread_language_of(named);
    struct unread_use *use = &accounts->unread[language];

    if (!language)
        return;
    if (!(*counted >> language & 1))
        use->stacks += value;
    *counted |= 1U << language;
    use->has_perf_map |= named->jit_runtime && named->is_named;
    if (!use->file[0] && !named->jit_runtime && named->module_name)
        snprintf(use->file, sizeof(use->file), "%s", named->module_name);
}

static struct error *add_frames(struct accounts *accounts, struct symbolizer *symbolizer,
                                struct stack_part part, uint64_t value)
{
    const struct named_frame *named = NULL;
    uint32_t languages = 0;

    for (size_t i = 0; i < part.count; i++) {
        TRY(symbolizer_name(symbolizer, part.frames[i], &named));
        accounts->frames += value;
        accounts->ran_out_of_names |= !named->is_named && !strcmp(named->physical.name, TOO_MANY_NAMES);
        if (named->is_named)
            accounts->named_frames += value;
        else if (named->frame.kind == FRAME_ANONYMOUS || named->jit_runtime)
            accounts->unnamed_jit_frames += value;
        else if (could_be_named(&named->frame))
            TRY(add_file_gap(accounts, STACK_WHOLE, named->nameless_in, named->module_name, value));
        note_unread_language(accounts, named, value, &languages);
        if (named->lacks_perf_map)
            accounts->without_perf_map[named->jit_runtime] += value;
    }
    if (part.end == STACK_GENERATED_CODE && named)
        accounts->jit_truncations[named->jit_runtime] += value;
    if (part.end == STACK_WHOLE || !named || named->frame.kind != FRAME_FILE || !named->module_name)
        return NULL;
    if (part.end == STACK_FILE_GONE)
        accounts->file_faults[module_fault(named->frame.module)] += value;
    return add_file_gap(accounts, part.end, &(struct nameless_file){.description = named->module_name}, NULL,
                        value);
}

struct error *accounts_add(struct accounts *accounts, struct symbolizer *symbolizer,
                           const struct numbered_stack *stack, const struct weight *weight)
{
    const uint64_t value = weight->value;
    enum stack_end end = stack->user.end ?: stack->kernel.end;

    accounts->rows++;
    accounts->events += weight->events;
    accounts->reported += value;
    TRY(add_frames(accounts, symbolizer, stack->kernel, value));
    TRY(add_frames(accounts, symbolizer, stack->user, value));
    FOR_EACH_LINK (link, stack) {
        end = end ?: link.stack.user.end ?: link.stack.kernel.end;
        TRY(add_frames(accounts, symbolizer, link.stack.kernel, value));
        TRY(add_frames(accounts, symbolizer, link.stack.user, value));
    }
    accounts->ends[end] += value;
    return NULL;
}

uint64_t accounts_lost(const struct accounts *accounts)
{
    uint64_t lost = 0;

    for (size_t i = 0; i < LOSS_COUNT; i++)
        lost += accounts->lost[i];
    return lost;
}

struct accounts accounts_since(const struct accounts *accounts, const struct accounts *earlier)
{
    struct accounts part = {
        .type = accounts->type,
        .is_raw = accounts->is_raw,
        .events = accounts->events - earlier->events,
        .reported = accounts->reported - earlier->reported,
        .filtered = accounts->filtered - earlier->filtered,
        .frames = accounts->frames - earlier->frames,
        .named_frames = accounts->named_frames - earlier->named_frames,
        .mapping_overflows = accounts->mapping_overflows,
        .needs = accounts->needs,
        .memory_limit = accounts->memory_limit,
        .ran_out_of_memory = accounts->ran_out_of_memory,
        .has_largest_copies = accounts->has_largest_copies,
    };

    for (size_t i = 0; i < LOSS_COUNT; i++)
        part.lost[i] = accounts->lost[i] - earlier->lost[i];
    for (size_t i = 0; i < MAX_TOOL_COUNTERS; i++)
        part.counted[i] = accounts->counted[i] - earlier->counted[i];
    for (size_t i = 0; i < STACK_END_COUNT; i++)
        part.ends[i] = accounts->ends[i] - earlier->ends[i];
    for (size_t i = 0; i < LABEL_ERROR_COUNT; i++)
        part.label_errors[i] = accounts->label_errors[i] - earlier->label_errors[i];
    /* What BPF has seen and we have not read yet belongs to the next part. */
    part.seen = part.reported + part.filtered + accounts_lost(&part);
    return part;
}

static int most_stacks_first(const void *left, const void *right)
{
    const struct file_gap *a = ((const struct map_slot *)left)->value,
                          *b = ((const struct map_slot *)right)->value;

    return COMPARE(b->stacks, a->stacks) ?: strcmp(a->description, b->description);
}

bool file_gaps_rank(const struct map *map, struct file_gaps *file_gaps)
{
    MAP_FOR_EACH (slot, map)
        if (!VECTOR_PUSH(file_gaps, *slot))
            return false;
    VECTOR_SORT(file_gaps, most_stacks_first);
    return true;
}

static void keep_worst(struct map *map)
{
    enum {
        KEPT = 64
    };
    AUTO_VECTOR struct file_gaps file_gaps = {0};

    file_gaps_rank(map, &file_gaps);
    for (size_t i = KEPT; i < file_gaps.count; i++)
        free(map_remove(map, file_gaps.items[i].key));
}

void accounts_keep_worst_files(struct accounts *accounts)
{
    keep_worst(&accounts->nameless);
    keep_worst(&accounts->truncations_by_file);
}
