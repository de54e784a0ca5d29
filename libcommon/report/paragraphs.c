#include "report/paragraphs.h"

#include "base/clock.h"

void paragraphs_deinit(struct paragraphs *paragraphs)
{
    interner_deinit(&paragraphs->texts);
    free(paragraphs->list.items);
}

struct error *paragraphs_add(struct paragraphs *paragraphs, const struct text *text, uint64_t value)
{
    uint32_t id;

    TRY_ALLOC(!text->failed && interner_add(&paragraphs->texts, text_string(text), text->chars.count, &id));
    if (id == paragraphs->list.count)
        TRY_ALLOC(
            VECTOR_PUSH(&paragraphs->list, (struct paragraph){paragraphs->texts.entries.items[id].bytes, 0}));
    paragraphs->list.items[id].value += value;
    return NULL;
}

struct error *paragraphs_render(struct paragraphs *paragraphs, const struct report *report,
                                row_renderer *render)
{
    SCOPED(text) struct text text = {0};

    for (size_t i = 0; i < tally_row_count(report->tally); i++) {
        const struct tally_row row = tally_row(report->tally, i);

        text_clear(&text);
        TRY(render(report, &row, &text));
        TRY(paragraphs_add(paragraphs, &text, row.weight.value));
    }
    VECTOR_FOR_EACH (paragraph, &paragraphs->list)
        paragraph->value = report->style.counts_time ? to_microseconds(paragraph->value) : paragraph->value;
    return NULL;
}
