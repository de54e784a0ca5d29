#include "session/outstanding.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "bpf/abi/allocations.h"
#include "probe/syntax/words.h"

enum {
    BATCH_SIZE = 4096,
    SLAB_DEPTH = 8,      /* a slab that grows shows within so many frames */
    SPARE_STACKS = 1024, /* are not worth a sweep */
};

/* One reading of the tables. */
struct census {
    const struct outstanding *outstanding;
    uint64_t time; /* the stacks of all earlier allocations have arrived */
    uint64_t least_age;
    struct map weights; /* by stack */
    struct map used;    /* the set of saved stacks, for a sweep */
    uint64_t last_space;
    bool is_replaced; /* that space */
};

static void census_deinit(struct census *census)
{
    map_deinit_with_values(&census->weights);
    map_deinit(&census->used);
}

static bool is_replaced(struct census *census, uint64_t space)
{
    if (space != census->last_space)
        census->is_replaced = !bpf_map_lookup_elem(
            bpf_object__find_map_fd_by_name(census->outstanding->bpf, "replaced_spaces"), &space, &(bool){0});
    census->last_space = space;
    return census->is_replaced;
}

/* A function that takes note of one entry of a table. */
typedef struct error *visitor(struct census *census, const struct allocation_key *key,
                              const struct allocation *allocation);

static struct error *is_for_slab(struct symbolizer *symbolizer, const struct stack *stack, bool *result)
{
    for (size_t i = 0; !*result && i < MIN(stack->kernel_count, (size_t)SLAB_DEPTH); i++) {
        const struct named_frame *frame;
        uint32_t id;

        TRY(symbolizer_intern(symbolizer, &stack->frames.items[i], &id));
        TRY(symbolizer_name(symbolizer, id, &frame));
        *result = frame->is_named && word_is_in("allocate_slab,new_slab,___slab_alloc", frame->physical.name,
                                                strcspn(frame->physical.name, "."));
    }
    return NULL;
}

static struct error *add_allocation(struct census *census, const struct allocation_key *key,
                                    const struct allocation *allocation)
{
    struct session *session = census->outstanding->session;
    struct accounts *accounts = &session->pipeline.accounts;
    struct weight *weight = map_get(&census->weights, allocation->stack);
    const struct saved_event *event = capture_held_event(session->capture, allocation->stack);
    bool is_stock = false; /* an allocator's, which counts as it is handed out */

    if (allocation->time > census->time)
        return NULL;
    if (!weight && event && key->space == SPACE_PAGES)
        TRY(is_for_slab(session->pipeline.symbolizer, &event->stack, &is_stock));
    if (is_stock || census->time - allocation->time < census->least_age) {
        accounts->seen += allocation->size;
        accounts->filtered += allocation->size;
        return NULL;
    }
    if (census->outstanding->listing)
        text_printf(census->outstanding->listing, "\taddr = %llx size = %llu\n", key->address,
                    allocation->size);
    if (!weight) {
        AUTO_FREE struct weight *fresh = calloc(1, sizeof(*fresh));

        TRY_ALLOC(fresh && map_put(&census->weights, allocation->stack, fresh));
        weight = TAKE(fresh);
    }
    weight->value += allocation->size;
    weight->events += allocation->count;
    return NULL;
}

/* What an allocator's library maps is its stock, also in free() or on a thread of its own, where no call is
 * pending. */
static struct error *add_mapping(struct census *census, const struct allocation_key *key,
                                 const struct allocation *mapping)
{
    const struct saved_event *event =
        capture_held_event(census->outstanding->session->capture, mapping->stack);
    const struct frames frames = event ? stack_without_kernel(event->stack).frames : (struct frames){0};

    if (frames.count > 1 && frames.items[1].kind == FRAME_FILE &&
        !fnmatch("lib*malloc*.so*", frames.items[1].module->name, 0))
        return NULL;
    return add_allocation(census, key, mapping);
}

static struct error *read_table(struct census *census, const char *name, visitor *visit)
{
    const int table = bpf_object__find_map_fd_by_name(census->outstanding->bpf, name);
    AUTO_FREE struct allocation_key *keys = calloc(BATCH_SIZE, sizeof(*keys));
    AUTO_FREE struct allocation *values = calloc(BATCH_SIZE, sizeof(*values));
    uint32_t position = 0;

    TRY_ALLOC(keys && values);
    for (bool is_last = false; !is_last;) {
        uint32_t count = BATCH_SIZE;

        is_last = bpf_map_lookup_batch(table, &position, &position, keys, values, &count, NULL);
        if (is_last && errno != ENOENT)
            return error_errno(errno, "cannot read the table of %s", name);
        for (uint32_t i = 0; i < count; i++) {
            if (is_replaced(census, keys[i].space))
                bpf_map_delete_elem(table, &keys[i]);
            else
                TRY(visit(census, &keys[i], &values[i]));
        }
    }
    return NULL;
}

/* A report stands for a moment, so only what the tool has counted carries over from the last. */
static void restart_accounts(struct session *session)
{
    struct accounts *accounts = &session->pipeline.accounts;
    struct accounts old = *accounts;

    *accounts = (struct accounts){
        .type = old.type, .is_raw = old.is_raw, .has_largest_copies = old.has_largest_copies};
    for (size_t i = 0; i < MAX_TOOL_COUNTERS; i++)
        pipeline_count(&session->pipeline, i, old.counted[i] + old.lost[FIRST_TOOL_LOSS + i]);
    accounts_deinit(&old);
    session->reported = (struct accounts){0};
}

static struct error *take_census(const struct outstanding *outstanding, uint64_t time)
{
    struct session *session = outstanding->session;
    const bool is_final = !outstanding->ages_after_exit && target_has_ended(session->target);
    SCOPED(census)
    struct census census = {
        .outstanding = outstanding, .time = time, .least_age = is_final ? 0 : outstanding->least_age};

    restart_accounts(session);
    if (outstanding->listing)
        text_clear(outstanding->listing);
    TRY(read_table(&census, "allocations", add_allocation));
    TRY(read_table(&census, "mappings", add_mapping));
    MAP_FOR_EACH (slot, &census.weights) {
        const struct weight *weight = slot->value;
        const struct saved_event *event = capture_held_event(session->capture, slot->key);

        session->pipeline.accounts.seen += weight->value;
        if (event)
            TRY(pipeline_add(&session->pipeline,
                             &(struct sample){.labels = {.header = &event->header, .set = &event->labels},
                                              .stack = &event->stack,
                                              .weight = *weight}));
        else
            pipeline_lose(&session->pipeline,
                          slot->key >= REF_SLOT && slot->key < FIRST_SAVED_STACK ? LOSS_CODE_REPLACED
                                                                                 : LOSS_BUFFER_FULL,
                          weight->value);
    }
    return NULL;
}

static struct error *note_use(struct census *census, const struct allocation_key *key __attribute__((unused)),
                              const struct allocation *allocation)
{
    if (allocation->stack >= FIRST_SAVED_STACK)
        TRY_ALLOC(map_put(&census->used, allocation->stack, census));
    return NULL;
}

/*
 * Forgets the saved stacks that BPF has not released: shared ones, those of before an exec, and those whose
 * release found the ring full. One that is in no table only while its call lasts outlives a single sweep.
 */
static struct error *sweep_if_due(struct outstanding *outstanding)
{
    struct saved_events *saved = capture_saved_events(outstanding->session->capture);
    SCOPED(census) struct census census = {.outstanding = outstanding};

    if (saved->by_owner_and_state.count < 2 * outstanding->stacks_in_use + SPARE_STACKS ||
        clock_now() - outstanding->swept_at < 2 * SECOND)
        return NULL;
    TRY(read_table(&census, "allocations", note_use));
    TRY(read_table(&census, "mappings", note_use));
    outstanding->stacks_in_use = census.used.count;
    outstanding->swept_at = clock_now();
    return saved_events_sweep(saved, &census.used);
}

static struct error *poll_inner(void *context, struct text *warnings)
{
    const struct event_source *inner = &((const struct outstanding *)context)->inner;

    TRY(sweep_if_due(context));
    return inner->poll ? inner->poll(inner->context, warnings) : NULL;
}

static struct error *before_report(void *context, bool is_last)
{
    const struct outstanding *outstanding = context;
    const uint64_t time = clock_now();
    uint64_t due = 0;

    if (outstanding->inner.before_report)
        TRY(outstanding->inner.before_report(outstanding->inner.context, is_last));
    if (is_last)
        return NULL;
    while (due <= clock_now() && clock_now() - time < SECOND)
        TRY(capture_poll(outstanding->session->capture, &due));
    return take_census(outstanding, time);
}

static struct error *finish(void *context, struct text *warnings)
{
    const struct outstanding *outstanding = context;
    const uint64_t time = clock_now();

    if (outstanding->inner.finish)
        TRY(outstanding->inner.finish(outstanding->inner.context, warnings));
    return take_census(outstanding, time);
}

void outstanding_attach(struct outstanding *outstanding)
{
    outstanding->session->takes_census = true;
    outstanding->inner = outstanding->session->source;
    outstanding->session->source = (struct event_source){outstanding, poll_inner, before_report, finish};
}
