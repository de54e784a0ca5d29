#include "sample/aggregate.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "sample/label_table.h"

/* A row's key is these words, then its frame ids, then its chain of wakers. */
enum {
    KEY_LABELS,
    KEY_KERNEL_COUNT,
    KEY_KERNEL_END,
    KEY_USER_COUNT,
    KEY_USER_END,
    KEY_FRAMES,
};

/* About what each takes in bytes, apart from its key, by the time that it is reported. */
enum {
    ROW_COST = 192,
    FRAME_COST = 256,
    LABELS_COST = 256,
};

enum {
    REFUSED_BITS = 1 << 23,
};

struct aggregate {
    struct aggregate_options options;
    struct symbolizer *symbolizer;
    struct label_table label_table;
    struct interner rows;
    VECTOR(struct weight) weights; /* by row */
    struct label_list labels;
    struct frame_numbers key;
    struct frame_numbers link_frames;
    struct memory_budget budget;
    uint32_t frame_count; /* that the budget has counted */
    uint32_t labels_count;
    uint8_t *refused; /* a bit for the hash of each row that was turned away; NULL before the first */
    uint64_t refused_count;
    VECTOR(struct aggregate_tick) ticks;
    struct map latest_ticks; /* by row: the index of its latest, plus 1 */
    uint32_t last_row;       /* that was added to */
    uint64_t off_timeline;
};

struct error *aggregate_new(const struct aggregate_options *options, struct symbolizer *symbolizer,
                            struct aggregate **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct aggregate){.options = *options, .symbolizer = symbolizer};
    return NULL;
}

void aggregate_free(struct aggregate *aggregate)
{
    if (!aggregate)
        return;
    label_table_deinit(&aggregate->label_table);
    interner_deinit(&aggregate->rows);
    free(aggregate->weights.items);
    free(aggregate->labels.items);
    free(aggregate->key.items);
    free(aggregate->link_frames.items);
    free(aggregate->refused);
    free(aggregate->ticks.items);
    map_deinit(&aggregate->latest_ticks);
    free(aggregate);
}

/* A full aggregate only looks things up, so that its memory stays put. */
static bool is_full(const struct aggregate *aggregate)
{
    return aggregate->weights.count >= aggregate->options.max_rows || aggregate->budget.is_spent;
}

/* The last quarter of the rows is kept for stacks, so that ids cannot cost any. */
static enum label_room room_for_labels(const struct aggregate *aggregate)
{
    if (aggregate->options.keeps_all_values)
        return ROOM_UNLIMITED;
    if (is_full(aggregate))
        return ROOM_FOR_NONE;
    return aggregate->weights.count < aggregate->options.max_rows / 4 * 3 ? ROOM_FOR_ALL : ROOM_FOR_FEW;
}

static void budget_frames(struct aggregate *aggregate, const struct numbered_stack *stack)
{
    /* The user's follow the kernel's. */
    for (size_t i = 0; i < stack->kernel.count + stack->user.count; i++)
        aggregate->frame_count = MAX(aggregate->frame_count, stack->kernel.frames[i] + 1);
}

static void budget_row(struct aggregate *aggregate, uint32_t row, const uint32_t *key, size_t length)
{
    const struct numbered_stack stack = aggregate_row(aggregate, row).stack;
    const uint32_t frames_before = aggregate->frame_count, labels_before = aggregate->labels_count;

    /* Both are numbered in order of arrival. */
    aggregate->labels_count = MAX(aggregate->labels_count, key[KEY_LABELS] + 1);
    budget_frames(aggregate, &stack);
    FOR_EACH_LINK (link, &stack)
        budget_frames(aggregate, &link.stack);
    memory_budget_add(&aggregate->budget,
                      ROW_COST + length * sizeof(*key) +
                          (uint64_t)FRAME_COST * (aggregate->frame_count - frames_before) +
                          (uint64_t)LABELS_COST * (aggregate->labels_count - labels_before));
}

/* Counts the distinct rows that were turned away, nearly: two of them may share a bit. */
static enum aggregate_outcome refuse(struct aggregate *aggregate, const struct stack *stack)
{
    uint64_t hash = 0;

    VECTOR_FOR_EACH (label, &aggregate->labels)
        hash = hash_word(hash) ^ (label->value ? hash_bytes(label->value, strlen(label->value)) : 0);
    VECTOR_FOR_EACH (frame, &stack->frames)
        hash = hash_word(hash) ^ (uintptr_t)frame->module ^
               (aggregate->options.by_address ? frame->address : frame->offset);

    const uint64_t bit = hash_word(hash) % REFUSED_BITS;
    if (!aggregate->refused)
        aggregate->refused = calloc(REFUSED_BITS / 8, 1);
    if (aggregate->refused && !(aggregate->refused[bit / 8] >> bit % 8 & 1)) {
        aggregate->refused[bit / 8] |= (uint8_t)(1U << bit % 8);
        aggregate->refused_count++;
    }
    return aggregate->budget.is_spent ? AGGREGATE_NO_ROOM : AGGREGATE_FULL;
}

/* Clears `is_known` if the aggregate is full, and a frame is new. */
static struct error *number_frames(const struct aggregate *aggregate, const struct stack *stack,
                                   uint32_t *ids, bool *is_known)
{
    for (size_t i = 0; i < stack->frames.count; i++) {
        struct frame frame = stack->frames.items[i];

        if (!aggregate->options.by_address)
            frame.address = 0;
        if (is_full(aggregate))
            *is_known = *is_known && symbolizer_find(aggregate->symbolizer, &frame, &ids[i]);
        else
            TRY(symbolizer_intern(aggregate->symbolizer, &frame, &ids[i]));
    }
    return NULL;
}

static struct error *add_link_to_key(struct aggregate *aggregate, const struct stack_link *link,
                                     bool *is_known)
{
    const struct stack *stack = &link->stack;

    TRY_ALLOC(VECTOR_RESERVE(&aggregate->link_frames, stack->frames.count + 1));

    uint32_t *ids = aggregate->link_frames.items;
    const struct numbered_link numbered = {
        .waker = link->waker,
        .stack.kernel = {ids, stack->kernel_count, stack->kernel_end},
        .stack.user = {ids + stack->kernel_count, stack->frames.count - stack->kernel_count, stack->user_end},
    };
    TRY(number_frames(aggregate, stack, ids, is_known));
    TRY_ALLOC(chain_pack(&aggregate->key, &numbered));
    return NULL;
}

struct error *aggregate_add(struct aggregate *aggregate, struct event_labels *labels,
                            const struct stack *stack, const struct weight *weight,
                            enum aggregate_outcome *outcome)
{
    size_t length = KEY_FRAMES + stack->frames.count;
    struct label_number number;
    uint32_t row;

    TRY_ALLOC(VECTOR_RESERVE(&aggregate->key, length) &&
              VECTOR_RESERVE(&aggregate->weights, aggregate->weights.count + 1));
    TRY_ALLOC(event_labels_list(labels, aggregate->options.keys, &aggregate->labels));
    TRY(label_table_number(&aggregate->label_table, &aggregate->labels, room_for_labels(aggregate), &number));

    uint32_t *key = aggregate->key.items;
    bool is_known = number.is_known;
    key[KEY_LABELS] = number.id;
    key[KEY_KERNEL_COUNT] = (uint32_t)stack->kernel_count;
    key[KEY_KERNEL_END] = stack->kernel_end;
    key[KEY_USER_COUNT] = (uint32_t)(stack->frames.count - stack->kernel_count);
    key[KEY_USER_END] = stack->user_end;
    TRY(number_frames(aggregate, stack, key + KEY_FRAMES, &is_known));
    aggregate->key.count = length;
    for (const struct stack_link *link = stack->chain; link; link = link->stack.chain)
        TRY(add_link_to_key(aggregate, link, &is_known));
    key = aggregate->key.items;
    length = aggregate->key.count;
    if (!is_full(aggregate)) {
        TRY_ALLOC(interner_add(&aggregate->rows, key, length * sizeof(*key), &row));
    } else if (!is_known || !interner_find(&aggregate->rows, key, length * sizeof(*key), &row)) {
        *outcome = refuse(aggregate, stack);
        return NULL;
    }
    if (row == aggregate->weights.count) {
        aggregate->weights.items[aggregate->weights.count++] = (struct weight){0};
        if (aggregate->options.has_budget)
            budget_row(aggregate, row, key, length);
    }
    weight_add(&aggregate->weights.items[row], weight);
    aggregate->last_row = row;
    *outcome = number.was_folded ? AGGREGATE_FOLDED : AGGREGATE_ADDED;
    return NULL;
}

/* Samples come nearly in order, so a row's latest tick is the only one worth a look. */
static struct error *add_tick(struct aggregate *aggregate, struct aggregate_tick tick)
{
    const uintptr_t number = (uintptr_t)map_get(&aggregate->latest_ticks, tick.row);
    struct aggregate_tick *latest = number ? &aggregate->ticks.items[number - 1] : NULL;

    if (latest && latest->time == tick.time && latest->duration == tick.duration) {
        latest->value += tick.value;
        latest->events += tick.events;
    } else if (aggregate->ticks.count >= aggregate->options.max_ticks) {
        aggregate->off_timeline += tick.value;
    } else if (tick.value || tick.events) {
        TRY_ALLOC(VECTOR_PUSH(&aggregate->ticks, tick) &&
                  map_put(&aggregate->latest_ticks, tick.row, (void *)aggregate->ticks.count));
    }
    return NULL;
}

/* A long span takes three ticks: one for each end, and one for all between. */
struct error *aggregate_add_time(struct aggregate *aggregate, struct time_span span,
                                 const struct weight *weight)
{
    struct weight rest = *weight;

    do {
        const uint64_t time = span.from - span.from % TICK_LENGTH, length = span.until - span.from;
        const uint64_t duration = (time == span.from ? length - length % TICK_LENGTH : 0) ?: TICK_LENGTH;
        const uint64_t covered = MIN(duration - (span.from - time), length);
        const uint64_t value = covered == length ? rest.value : proportion(rest.value, covered, length);

        TRY(add_tick(aggregate,
                     (struct aggregate_tick){aggregate->last_row, time, duration, value, rest.events}));
        rest = (struct weight){.value = rest.value - value};
        span.from += covered;
    } while (span.from < span.until);
    return NULL;
}

size_t aggregate_tick_count(const struct aggregate *aggregate)
{
    return aggregate->ticks.count;
}

struct aggregate_tick aggregate_tick(const struct aggregate *aggregate, size_t index)
{
    return aggregate->ticks.items[index];
}

static int by_row_and_time(const void *left, const void *right)
{
    const struct aggregate_tick *a = left, *b = right;

    return COMPARE(a->row, b->row) ?: COMPARE(a->time, b->time) ?: COMPARE(a->duration, b->duration);
}

bool aggregate_list_ticks(const struct aggregate *aggregate, struct tick_list *list)
{
    size_t count = 0;

    VECTOR_FOR_EACH (tick, &aggregate->ticks)
        if (!VECTOR_PUSH(list, *tick))
            return false;
    VECTOR_SORT(list, by_row_and_time);
    VECTOR_FOR_EACH (tick, list) {
        if (count && !by_row_and_time(tick, &list->items[count - 1])) {
            list->items[count - 1].value += tick->value;
            list->items[count - 1].events += tick->events;
        } else {
            list->items[count++] = *tick;
        }
    }
    list->count = count;
    return true;
}

static struct aggregate_tick cut_tick(const struct aggregate_tick *tick, struct time_span span)
{
    const uint64_t from = MAX(tick->time, span.from),
                   until = MAX(from, MIN(tick->time + tick->duration, span.until));

    return (struct aggregate_tick){tick->row, from, until - from,
                                   proportion(tick->value, until - from, tick->duration),
                                   from == tick->time && until > from ? tick->events : 0};
}

/* Cuts the ticks to `span`, and makes each row's weight the sum of what is left. */
static void cut_ticks(struct aggregate *aggregate, struct time_span span)
{
    VECTOR_FOR_EACH (weight, &aggregate->weights)
        *weight = (struct weight){0};
    VECTOR_FOR_EACH (tick, &aggregate->ticks) {
        *tick = cut_tick(tick, span);
        weight_add(&aggregate->weights.items[tick->row],
                   &(struct weight){.value = tick->value, .events = tick->events});
    }
}

struct error *aggregate_narrow(struct aggregate *aggregate, const bool *keeps, const struct time_span *span)
{
    AUTO_FREE uint32_t *indices = calloc(aggregate->weights.count + 1, sizeof(*indices));
    SCOPED(interner) struct interner rows = aggregate->rows;
    size_t tick_count = 0;

    aggregate->rows = (struct interner){0};
    TRY_ALLOC(indices);
    if (span)
        cut_ticks(aggregate, *span);
    for (size_t i = 0; i < rows.entries.count; i++) {
        indices[i] = UINT32_MAX;
        if (!keeps[i] || (span && !aggregate->weights.items[i].value))
            continue;
        TRY_ALLOC(interner_add(&aggregate->rows, rows.entries.items[i].bytes, rows.entries.items[i].size,
                               &indices[i]));
        aggregate->weights.items[indices[i]] = aggregate->weights.items[i];
    }
    aggregate->weights.count = aggregate->rows.entries.count;
    VECTOR_FOR_EACH (tick, &aggregate->ticks)
        if ((tick->row = indices[tick->row]) != UINT32_MAX && tick->duration)
            aggregate->ticks.items[tick_count++] = *tick;
    aggregate->ticks.count = tick_count;
    return NULL;
}

uint64_t aggregate_off_timeline(const struct aggregate *aggregate)
{
    return aggregate->off_timeline;
}

static struct error *rewrite_row(struct aggregate *aggregate, size_t index, stack_rewriter *rewrite,
                                 struct frame_numbers *storage, struct interner *rows, uint32_t *row)
{
    struct numbered_stack stack = aggregate_row(aggregate, index).stack;

    TRY(rewrite(aggregate->symbolizer, &stack, storage));

    const size_t length = KEY_FRAMES + stack.kernel.count + stack.user.count;
    TRY_ALLOC(VECTOR_RESERVE(&aggregate->key, length));

    uint32_t *key = aggregate->key.items;
    key[KEY_LABELS] = ((const uint32_t *)aggregate->rows.entries.items[index].bytes)[KEY_LABELS];
    key[KEY_KERNEL_COUNT] = (uint32_t)stack.kernel.count;
    key[KEY_KERNEL_END] = stack.kernel.end;
    key[KEY_USER_COUNT] = (uint32_t)stack.user.count;
    key[KEY_USER_END] = stack.user.end;
    memcpy(mempcpy(key + KEY_FRAMES, stack.kernel.frames, stack.kernel.count * sizeof(*key)),
           stack.user.frames, stack.user.count * sizeof(*key));
    aggregate->key.count = length;
    FOR_EACH_LINK (link, &stack) {
        TRY(rewrite(aggregate->symbolizer, &link.stack, storage));
        TRY_ALLOC(chain_pack(&aggregate->key, &link));
    }
    TRY_ALLOC(interner_add(rows, aggregate->key.items, aggregate->key.count * sizeof(*key), row));
    return NULL;
}

struct error *aggregate_rewrite(struct aggregate *aggregate, stack_rewriter *rewrite)
{
    AUTO_VECTOR struct frame_numbers storage = {0};
    AUTO_FREE uint32_t *new_rows = calloc(aggregate->weights.count + 1, sizeof(*new_rows));
    SCOPED(interner) struct interner rows = {0};
    struct weight *weights = aggregate->weights.items;

    TRY_ALLOC(new_rows);
    for (size_t i = 0; i < aggregate->weights.count; i++)
        TRY(rewrite_row(aggregate, i, rewrite, &storage, &rows, &new_rows[i]));

    /* No row gets a higher number than it had. */
    for (size_t i = 0; i < aggregate->weights.count; i++) {
        const struct weight weight = weights[i];

        weights[i] = (struct weight){0};
        weight_add(&weights[new_rows[i]], &weight);
    }
    VECTOR_FOR_EACH (tick, &aggregate->ticks)
        tick->row = new_rows[tick->row];
    map_deinit(&aggregate->latest_ticks);
    aggregate->latest_ticks = (struct map){0};
    aggregate->weights.count = rows.entries.count;
    interner_deinit(&aggregate->rows);
    aggregate->rows = rows;
    rows = (struct interner){0};
    return NULL;
}

struct merge {
    frame_renumberer *renumber;
    void *context;
    struct map new_ids; /* plus 1 */
};

/* What becomes of one row of the other aggregate. */
struct merged_row {
    uint64_t cut_value;
    uint64_t cut_events;
    uint32_t index;
};

static void merge_deinit(struct merge *merge)
{
    map_deinit(&merge->new_ids);
}

/* The user's follow the kernel's. */
static struct error *renumber_frames(struct merge *merge, uint32_t *ids, const struct numbered_stack *stack)
{
    for (uint32_t *id = ids; id < ids + stack->kernel.count + stack->user.count; id++) {
        const uintptr_t known = (uintptr_t)map_get(&merge->new_ids, *id);
        uint32_t new_id = (uint32_t)(known - 1);

        if (!known) {
            TRY(merge->renumber(merge->context, *id, &new_id));
            TRY_ALLOC(map_put(&merge->new_ids, *id, (void *)((uintptr_t)new_id + 1)));
        }
        *id = new_id;
    }
    return NULL;
}

/* Finds or adds the row that has the labels and frames of one in `other`. */
static struct error *merge_key(struct aggregate *aggregate, struct merge *merge,
                               const struct aggregate *other, size_t index, uint32_t *new_index)
{
    const struct interned *entry = &other->rows.entries.items[index];
    const struct aggregate_row row = aggregate_row(other, index);
    const uint32_t *old_key = entry->bytes;
    struct label_number number;

    aggregate->labels.count = 0;
    for (size_t i = 0; i < row.label_count; i++)
        TRY_ALLOC(VECTOR_PUSH(&aggregate->labels, row.labels[i]));
    TRY(label_table_number(&aggregate->label_table, &aggregate->labels, ROOM_UNLIMITED, &number));
    TRY_ALLOC(VECTOR_RESERVE(&aggregate->key, entry->size / sizeof(*old_key)));

    uint32_t *key = memcpy(aggregate->key.items, old_key, entry->size);
    key[KEY_LABELS] = number.id;
    TRY(renumber_frames(merge, key + KEY_FRAMES, &row.stack));
    FOR_EACH_LINK (link, &row.stack)
        TRY(renumber_frames(merge, key + (link.stack.kernel.frames - old_key), &link.stack));
    TRY_ALLOC(interner_add(&aggregate->rows, key, entry->size, new_index));
    TRY_ALLOC(*new_index < aggregate->weights.count || VECTOR_PUSH(&aggregate->weights, (struct weight){0}));
    return NULL;
}

/* Ticks do not say which wait was the longest, or when one was for a CPU, so those shrink with the rest. */
static struct weight cut_weight(struct weight weight, const struct merged_row *row)
{
    const uint64_t value = weight.value - row->cut_value;

    if (row->cut_value) {
        weight.queued = proportion(weight.queued, value, weight.value);
        weight.throttled = proportion(weight.throttled, value, weight.value);
        weight.min = MIN(weight.min, value);
        weight.max = MIN(weight.max, value);
    }
    weight.value = value;
    weight.events -= row->cut_events;
    return weight;
}

struct error *aggregate_merge(struct aggregate *aggregate, const struct aggregate *other, uint64_t since,
                              frame_renumberer *renumber, void *context)
{
    const struct time_span span = {since, UINT64_MAX};
    SCOPED(merge) struct merge merge = {.renumber = renumber, .context = context};
    AUTO_FREE struct merged_row *rows = calloc(other->weights.count + 1, sizeof(*rows));

    TRY_ALLOC(rows);
    VECTOR_FOR_EACH (tick, &other->ticks) {
        const struct aggregate_tick kept = cut_tick(tick, span);

        rows[tick->row].cut_value += tick->value - kept.value;
        rows[tick->row].cut_events += tick->events - kept.events;
    }
    for (size_t i = 0; i < other->weights.count; i++) {
        const struct weight weight = cut_weight(other->weights.items[i], &rows[i]);

        if (!weight.value && !weight.events)
            continue;
        TRY(merge_key(aggregate, &merge, other, i, &rows[i].index));
        weight_add(&aggregate->weights.items[rows[i].index], &weight);
    }
    VECTOR_FOR_EACH (tick, &other->ticks) {
        struct aggregate_tick kept = cut_tick(tick, span);

        kept.row = rows[tick->row].index;
        TRY(add_tick(aggregate, kept));
    }
    aggregate->off_timeline += other->off_timeline;
    return NULL;
}

uint64_t aggregate_size(const struct aggregate *aggregate)
{
    return aggregate->budget.used + aggregate->ticks.capacity * sizeof(*aggregate->ticks.items);
}

struct aggregate_needs aggregate_needs(const struct aggregate *aggregate)
{
    const uint64_t rows = aggregate->weights.count + aggregate->refused_count;

    if (!aggregate->refused_count)
        return (struct aggregate_needs){0};
    return (struct aggregate_needs){
        rows, memory_budget_need(&aggregate->budget, (double)rows / (double)aggregate->weights.count)};
}

const char *aggregate_row_label(const struct aggregate_row *row, const char *key)
{
    for (size_t i = 0; i < row->label_count; i++)
        if (!strcmp(row->labels[i].key, key))
            return row->labels[i].value;
    return NULL;
}

size_t aggregate_row_count(const struct aggregate *aggregate)
{
    return aggregate->weights.count;
}

struct aggregate_row aggregate_row(const struct aggregate *aggregate, size_t index)
{
    const struct interned *entry = &aggregate->rows.entries.items[index];
    const uint32_t *key = entry->bytes, kernel_count = key[KEY_KERNEL_COUNT];
    const size_t chain_start = KEY_FRAMES + kernel_count + key[KEY_USER_COUNT];
    size_t label_count;
    const struct label *labels = label_table_list(&aggregate->label_table, key[KEY_LABELS], &label_count);

    return (struct aggregate_row){
        .labels = labels,
        .label_count = label_count,
        .stack.kernel = {key + KEY_FRAMES, kernel_count, (enum stack_end)key[KEY_KERNEL_END]},
        .stack.user = {key + KEY_FRAMES + kernel_count, key[KEY_USER_COUNT],
                       (enum stack_end)key[KEY_USER_END]},
        .stack.chain = {key + chain_start, entry->size / sizeof(*key) - chain_start},
        .weight = aggregate->weights.items[index],
    };
}
