#include "report/tally.h"

#include "base/interner.h"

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
    struct interner strings;
    struct interner label_sets; /* each an array of pointers into `strings` */
    struct interner rows;
    VECTOR(struct weight) weights; /* by row */
    VECTOR(const char *) label_values;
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
    interner_deinit(&tally->strings);
    interner_deinit(&tally->label_sets);
    interner_deinit(&tally->rows);
    free(tally->weights.items);
    free((void *)tally->label_values.items);
    free(tally->key.items);
    free(tally);
}

/* A full tally only looks things up, so that its memory stays put. */
static bool is_full(const struct tally *tally)
{
    return tally->weights.count >= tally->options.max_rows;
}

static struct error *number(const struct tally *tally, struct interner *interner, const void *bytes,
                            size_t size, uint32_t *id, bool *known)
{
    if (!is_full(tally))
        TRY_ALLOC(interner_add(interner, bytes, size, id));
    else
        *known = *known && interner_find(interner, bytes, size, id);
    return NULL;
}

static struct error *number_labels(struct tally *tally, struct event_labels *labels, uint32_t *id,
                                   bool *known)
{
    tally->label_values.count = 0;
    VECTOR_FOR_EACH (key, tally->options.keys) {
        const char *value = event_label(labels, *key);

        if (value)
            TRY(number(tally, &tally->strings, value, strlen(value), id, known));
        TRY_ALLOC(VECTOR_PUSH(&tally->label_values,
                              value && *known ? tally->strings.entries.items[*id].bytes : NULL));
    }
    return number(tally, &tally->label_sets, (const void *)tally->label_values.items,
                  tally->label_values.count * sizeof(const char *), id, known);
}

struct error *tally_add(struct tally *tally, struct event_labels *labels, const struct stack *stack,
                        const struct weight *weight, bool *added)
{
    const size_t length = KEY_FRAMES + stack->frames.count;
    uint32_t row = 0;

    TRY_ALLOC(VECTOR_RESERVE(&tally->key, length) &&
              VECTOR_RESERVE(&tally->weights, tally->weights.count + 1));
    uint32_t *key = tally->key.items;

    *added = true;
    TRY(number_labels(tally, labels, &key[KEY_LABELS], added));
    key[KEY_KERNEL_COUNT] = (uint32_t)stack->kernel_count;
    key[KEY_KERNEL_END] = stack->kernel_end;
    key[KEY_USER_END] = stack->user_end;
    for (size_t i = 0; i < stack->frames.count; i++) {
        struct frame frame = stack->frames.items[i];

        if (!tally->options.by_address)
            frame.address = 0;
        if (is_full(tally))
            *added = *added && symbolizer_find(tally->symbolizer, &frame, &key[KEY_FRAMES + i]);
        else
            TRY(symbolizer_intern(tally->symbolizer, &frame, &key[KEY_FRAMES + i]));
    }
    TRY(number(tally, &tally->rows, key, length * sizeof(*key), &row, added));
    if (!*added)
        return NULL;
    if (row == tally->weights.count)
        tally->weights.items[tally->weights.count++] = (struct weight){0};
    weight_add(&tally->weights.items[row], weight);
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

    return (struct tally_row){
        .label_values = (const char *const *)tally->label_sets.entries.items[key[KEY_LABELS]].bytes,
        .stack.kernel = {key + KEY_FRAMES, kernel_count, (enum stack_end)key[KEY_KERNEL_END]},
        .stack.user = {key + KEY_FRAMES + kernel_count,
                       entry->size / sizeof(*key) - KEY_FRAMES - kernel_count,
                       (enum stack_end)key[KEY_USER_END]},
        .weight = tally->weights.items[index],
    };
}
