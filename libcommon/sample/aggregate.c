#include "sample/aggregate.h"

#include "base/hash.h"
#include "base/memory.h"
#include "sample/label_table.h"

/* A row's key is these words, then its frame ids. */
enum {
    KEY_LABELS,
    KEY_KERNEL_COUNT,
    KEY_KERNEL_END,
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
    VECTOR(uint32_t) key;
    struct memory_budget budget;
    uint32_t frame_count; /* that the budget has counted */
    uint32_t labels_count;
    uint8_t *refused; /* a bit for the hash of each row that was turned away; NULL before the first */
    uint64_t refused_count;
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
    free(aggregate->refused);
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

static void budget_row(struct aggregate *aggregate, const uint32_t *key, size_t length)
{
    const uint32_t frames_before = aggregate->frame_count, labels_before = aggregate->labels_count;

    /* Both are numbered in order of arrival. */
    aggregate->labels_count = MAX(aggregate->labels_count, key[KEY_LABELS] + 1);
    for (size_t i = KEY_FRAMES; i < length; i++)
        aggregate->frame_count = MAX(aggregate->frame_count, key[i] + 1);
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

struct error *aggregate_add(struct aggregate *aggregate, struct event_labels *labels,
                            const struct stack *stack, const struct weight *weight,
                            enum aggregate_outcome *outcome)
{
    const size_t length = KEY_FRAMES + stack->frames.count;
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
    key[KEY_USER_END] = stack->user_end;
    for (size_t i = 0; i < stack->frames.count; i++) {
        struct frame frame = stack->frames.items[i];

        if (!aggregate->options.by_address)
            frame.address = 0;
        if (is_full(aggregate))
            is_known = is_known && symbolizer_find(aggregate->symbolizer, &frame, &key[KEY_FRAMES + i]);
        else
            TRY(symbolizer_intern(aggregate->symbolizer, &frame, &key[KEY_FRAMES + i]));
    }
    if (!is_full(aggregate)) {
        TRY_ALLOC(interner_add(&aggregate->rows, key, length * sizeof(*key), &row));
    } else if (!is_known || !interner_find(&aggregate->rows, key, length * sizeof(*key), &row)) {
        *outcome = refuse(aggregate, stack);
        return NULL;
    }
    if (row == aggregate->weights.count) {
        aggregate->weights.items[aggregate->weights.count++] = (struct weight){0};
        if (aggregate->options.has_budget)
            budget_row(aggregate, key, length);
    }
    weight_add(&aggregate->weights.items[row], weight);
    *outcome = number.was_folded ? AGGREGATE_FOLDED : AGGREGATE_ADDED;
    return NULL;
}

struct aggregate_needs aggregate_needs(const struct aggregate *aggregate)
{
    const uint64_t rows = aggregate->weights.count + aggregate->refused_count;

    if (!aggregate->refused_count)
        return (struct aggregate_needs){0};
    return (struct aggregate_needs){
        rows, memory_budget_need(&aggregate->budget, (double)rows / (double)aggregate->weights.count)};
}

size_t aggregate_row_count(const struct aggregate *aggregate)
{
    return aggregate->weights.count;
}

struct aggregate_row aggregate_row(const struct aggregate *aggregate, size_t index)
{
    const struct interned *entry = &aggregate->rows.entries.items[index];
    const uint32_t *key = entry->bytes, kernel_count = key[KEY_KERNEL_COUNT];
    size_t label_count;
    const struct label *labels = label_table_list(&aggregate->label_table, key[KEY_LABELS], &label_count);

    return (struct aggregate_row){
        .labels = labels,
        .label_count = label_count,
        .stack.kernel = {key + KEY_FRAMES, kernel_count, (enum stack_end)key[KEY_KERNEL_END]},
        .stack.user = {key + KEY_FRAMES + kernel_count,
                       entry->size / sizeof(*key) - KEY_FRAMES - kernel_count,
                       (enum stack_end)key[KEY_USER_END]},
        .weight = aggregate->weights.items[index],
    };
}
