#include "sample/tally.h"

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

struct tally {
    struct tally_options options;
    struct symbolizer *symbolizer;
    struct label_table label_table;
    struct interner rows;
    VECTOR(struct weight) weights; /* by row */
    struct label_list labels;
    VECTOR(uint32_t) key;
    struct memory_budget budget;
    uint32_t frame_count; /* that the budget has been charged for */
    uint32_t labels_count;
    uint8_t *refused; /* a bit for the hash of each row that was turned away; NULL before the first */
    uint64_t refused_count;
};

struct error *tally_new(const struct tally_options *options, struct symbolizer *symbolizer,
                        struct tally **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct tally){.options = *options, .symbolizer = symbolizer};
    return NULL;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    label_table_deinit(&tally->label_table);
    interner_deinit(&tally->rows);
    free(tally->weights.items);
    free(tally->labels.items);
    free(tally->key.items);
    free(tally->refused);
    free(tally);
}

/* A full tally only looks things up, so that its memory stays put. */
static bool is_full(const struct tally *tally)
{
    return tally->weights.count >= tally->options.max_rows || tally->budget.is_spent;
}

/* The last quarter of the rows is kept for stacks, so that ids cannot cost any. */
static enum label_room room_for_labels(const struct tally *tally)
{
    if (tally->options.keeps_all_values)
        return ROOM_UNLIMITED;
    if (is_full(tally))
        return ROOM_FOR_NONE;
    return tally->weights.count < tally->options.max_rows / 4 * 3 ? ROOM_FOR_ALL : ROOM_FOR_FEW;
}

static void charge_row(struct tally *tally, const uint32_t *key, size_t length)
{
    const uint32_t frames_before = tally->frame_count, labels_before = tally->labels_count;

    /* Both are numbered in order of arrival. */
    tally->labels_count = MAX(tally->labels_count, key[KEY_LABELS] + 1);
    for (size_t i = KEY_FRAMES; i < length; i++)
        tally->frame_count = MAX(tally->frame_count, key[i] + 1);
    memory_budget_charge(&tally->budget, ROW_COST + length * sizeof(*key) +
                                             (uint64_t)FRAME_COST * (tally->frame_count - frames_before) +
                                             (uint64_t)LABELS_COST * (tally->labels_count - labels_before));
}

/* Counts the distinct rows that were turned away, nearly: two of them may share a bit. */
static enum tally_outcome refuse(struct tally *tally, const struct stack *stack)
{
    uint64_t hash = 0;

    VECTOR_FOR_EACH (label, &tally->labels)
        hash = hash_word(hash) ^ (label->value ? hash_bytes(label->value, strlen(label->value)) : 0);
    VECTOR_FOR_EACH (frame, &stack->frames)
        hash = hash_word(hash) ^ (uintptr_t)frame->module ^
               (tally->options.by_address ? frame->address : frame->offset);

    const uint64_t bit = hash_word(hash) % REFUSED_BITS;
    if (!tally->refused)
        tally->refused = calloc(REFUSED_BITS / 8, 1);
    if (tally->refused && !(tally->refused[bit / 8] >> bit % 8 & 1)) {
        tally->refused[bit / 8] |= (uint8_t)(1U << bit % 8);
        tally->refused_count++;
    }
    return tally->budget.is_spent ? TALLY_NO_ROOM : TALLY_FULL;
}

struct error *tally_add(struct tally *tally, struct event_labels *labels, const struct stack *stack,
                        const struct weight *weight, enum tally_outcome *outcome)
{
    const size_t length = KEY_FRAMES + stack->frames.count;
    struct label_number number;
    uint32_t row;

    TRY_ALLOC(VECTOR_RESERVE(&tally->key, length) &&
              VECTOR_RESERVE(&tally->weights, tally->weights.count + 1));
    TRY_ALLOC(event_labels_list(labels, tally->options.keys, &tally->labels));
    TRY(label_table_number(&tally->label_table, &tally->labels, room_for_labels(tally), &number));

    uint32_t *key = tally->key.items;
    bool is_known = number.is_known;
    key[KEY_LABELS] = number.id;
    key[KEY_KERNEL_COUNT] = (uint32_t)stack->kernel_count;
    key[KEY_KERNEL_END] = stack->kernel_end;
    key[KEY_USER_END] = stack->user_end;
    for (size_t i = 0; i < stack->frames.count; i++) {
        struct frame frame = stack->frames.items[i];

        if (!tally->options.by_address)
            frame.address = 0;
        if (is_full(tally))
            is_known = is_known && symbolizer_find(tally->symbolizer, &frame, &key[KEY_FRAMES + i]);
        else
            TRY(symbolizer_intern(tally->symbolizer, &frame, &key[KEY_FRAMES + i]));
    }
    if (!is_full(tally)) {
        TRY_ALLOC(interner_add(&tally->rows, key, length * sizeof(*key), &row));
    } else if (!is_known || !interner_find(&tally->rows, key, length * sizeof(*key), &row)) {
        *outcome = refuse(tally, stack);
        return NULL;
    }
    if (row == tally->weights.count) {
        tally->weights.items[tally->weights.count++] = (struct weight){0};
        if (tally->options.has_budget)
            charge_row(tally, key, length);
    }
    weight_add(&tally->weights.items[row], weight);
    *outcome = number.was_folded ? TALLY_FOLDED : TALLY_ADDED;
    return NULL;
}

struct tally_needs tally_needs(const struct tally *tally)
{
    const uint64_t rows = tally->weights.count + tally->refused_count;

    if (!tally->refused_count)
        return (struct tally_needs){0};
    return (struct tally_needs){
        rows, memory_budget_need(&tally->budget, (double)rows / (double)tally->weights.count)};
}

size_t tally_row_count(const struct tally *tally)
{
    return tally->weights.count;
}

struct tally_row tally_row(const struct tally *tally, size_t index)
{
    const struct interned *entry = &tally->rows.entries.items[index];
    const uint32_t *key = entry->bytes, kernel_count = key[KEY_KERNEL_COUNT];
    size_t label_count;
    const struct label *labels = label_table_list(&tally->label_table, key[KEY_LABELS], &label_count);

    return (struct tally_row){
        .labels = labels,
        .label_count = label_count,
        .stack.kernel = {key + KEY_FRAMES, kernel_count, (enum stack_end)key[KEY_KERNEL_END]},
        .stack.user = {key + KEY_FRAMES + kernel_count,
                       entry->size / sizeof(*key) - KEY_FRAMES - kernel_count,
                       (enum stack_end)key[KEY_USER_END]},
        .weight = tally->weights.items[index],
    };
}
