#include "formats/allocations.h"

#include <inttypes.h>

#include "base/hash.h"

/* The rows that read the same. */
struct entry {
    size_t row; /* one of them */
    uint64_t bytes;
    uint64_t count;
    int64_t growth;
    int64_t rank;
};

void allocation_style_deinit(struct allocation_style *style)
{
    text_deinit(&style->listing);
    map_deinit_with_values(&style->previous);
}

static struct error *render_row(const struct report *report, size_t index, struct text *text)
{
    const struct aggregate_row row = aggregate_row(report->aggregate, index);

    text_clear(text);
    TRY(frame_text_append_stack(text, report->symbolizer, row.stack.kernel, &report->style.frames));
    if (report->style.delimited && row.stack.kernel.count && row.stack.user.count)
        text_append(text, "\t\t--\n");
    TRY(frame_text_append_stack(text, report->symbolizer, row.stack.user, &report->style.frames));
    for (size_t i = 0; report->style.root == ROOT_LABELS && i < row.label_count; i++) {
        text_append(text, "\t\t- ");
        label_append(text, row.labels[i].key, row.labels[i].value);
        text_append(text, "\n");
    }
    TRY_ALLOC(!text->failed);
    return NULL;
}

static struct error *merge_rows(const struct report *report, struct map *entries)
{
    SCOPED(text) struct text text = {0};

    for (size_t i = 0; i < aggregate_row_count(report->aggregate); i++) {
        TRY(render_row(report, i, &text));

        const struct weight weight = aggregate_row(report->aggregate, i).weight;
        const uint64_t hash = hash_bytes(text.chars.items, text.chars.count);
        struct entry *entry = map_get(entries, hash);

        if (!entry) {
            AUTO_FREE struct entry *fresh = calloc(1, sizeof(*fresh));

            TRY_ALLOC(fresh && map_put(entries, hash, fresh));
            entry = TAKE(fresh);
        }
        entry->row = i;
        entry->bytes += weight.value;
        entry->count += weight.events;
    }
    return NULL;
}

static int by_rank(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return COMPARE(b->rank, a->rank) ?: COMPARE(b->bytes, a->bytes) ?: COMPARE(a->row, b->row);
}

static struct error *write_entries(const struct report *report, const struct map *entries, FILE *stream)
{
    const struct allocation_style *style = report->style.allocations;
    AUTO_VECTOR VECTOR(struct entry) ranked = {0};
    SCOPED(text) struct text text = {0};

    MAP_FOR_EACH (slot, entries) {
        const struct entry *before = map_get(&style->previous, slot->key);
        struct entry entry = *(const struct entry *)slot->value;

        entry.growth = (int64_t)(entry.bytes - (before ? before->bytes : 0));
        entry.rank = style->order == BY_GROWTH
                         ? entry.growth
                         : (int64_t)(style->order == BY_COUNT ? entry.count : entry.bytes);
        TRY_ALLOC(VECTOR_PUSH(&ranked, entry));
    }
    VECTOR_SORT(&ranked, by_rank);
    for (size_t i = 0; i < MIN(ranked.count, style->top); i++) {
        const struct entry *entry = &ranked.items[i];

        TRY(render_row(report, entry->row, &text));
        fprintf(stream, "\t%" PRIu64 " bytes in %" PRIu64 " %s from stack", entry->bytes, entry->count,
                style->nouns);
        if (style->has_reported)
            fprintf(stream, " (%+" PRId64 " bytes)", entry->growth);
        fprintf(stream, "\n%s", text_string(&text));
    }
    return NULL;
}

static struct error *write_allocations(const struct report *report, FILE *stream)
{
    struct allocation_style *style = report->style.allocations;
    struct map entries = {0};
    char time_of_day[16] = "";
    struct tm local;

    if (localtime_r(&(time_t){(time_t)(report->end / SECOND)}, &local))
        strftime(time_of_day, sizeof(time_of_day), "%T", &local);
    fprintf(stream, "[%s] Top %" PRIu64 " stacks with outstanding %s:\n%s", time_of_day, style->top,
            style->nouns, text_string(&style->listing));

    struct error *error = merge_rows(report, &entries) ?: write_entries(report, &entries, stream);
    map_deinit_with_values(&style->previous);
    style->previous = entries;
    style->has_reported = true;
    return error;
}

const struct format allocation_format = {.name = "text", .takes_header = true, .write = write_allocations};
