#include "report/tally.h"

#include "report/label_table.h"

/* A row's key is these words, then its frame ids. */
enum {
    KEY_LABELS,
    KEY_KERNEL_COUNT,
    KEY_KERNEL_END,
    KEY_USER_END,
    KEY_FRAMES,
};

struct tally {
    struct tally_options options;
    struct symbolizer *symbolizer;
    struct label_table label_table;
    struct interner rows;
    VECTOR(struct weight) weights; /* by row */
    struct label_list labels;
    VECTOR(uint32_t) key;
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
    free(tally);
}

/* A full tally only looks things up, so that its memory stays put. */
static bool is_full(const struct tally *tally)
{
    return tally->weights.count >= tally->options.max_rows;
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
    *outcome = TALLY_FULL;
    if (!is_full(tally))
        TRY_ALLOC(interner_add(&tally->rows, key, length * sizeof(*key), &row));
    else if (!is_known || !interner_find(&tally->rows, key, length * sizeof(*key), &row))
        return NULL;
    if (row == tally->weights.count)
        tally->weights.items[tally->weights.count++] = (struct weight){0};
    weight_add(&tally->weights.items[row], weight);
    *outcome = number.was_folded ? TALLY_FOLDED : TALLY_ADDED;
    return NULL;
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
