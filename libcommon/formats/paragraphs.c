#include "formats/paragraphs.h"

void paragraphs_deinit(struct paragraphs *paragraphs)
{
    interner_deinit(&paragraphs->pieces);
    interner_deinit(&paragraphs->texts);
    free(paragraphs->list.items);
    free(paragraphs->key.items);
}

/* Numbers the pieces of `text`, in `key`. False if one is new and may not be added, or memory ran out. */
static bool make_key(struct paragraphs *paragraphs, const struct text *text, bool may_add)
{
    paragraphs->key.count = 0;
    for (const char *piece = text_string(text); *piece;) {
        size_t size = strcspn(piece, ";\n");
        uint32_t id;

        size += piece[size] != '\0';
        if (!(may_add ? interner_add(&paragraphs->pieces, piece, size, &id)
                      : interner_find(&paragraphs->pieces, piece, size, &id)) ||
            !VECTOR_PUSH(&paragraphs->key, id))
            return false;
        piece += size;
    }
    return !text->failed;
}

struct error *paragraphs_add(struct paragraphs *paragraphs, const struct text *text, uint64_t value)
{
    uint32_t id;

    TRY_ALLOC(
        make_key(paragraphs, text, true) && VECTOR_RESERVE(&paragraphs->list, paragraphs->list.count + 1) &&
        interner_add(&paragraphs->texts, paragraphs->key.items, paragraphs->key.count * sizeof(id), &id));
    if (id == paragraphs->list.count)
        paragraphs->list.items[paragraphs->list.count++] = (struct paragraph){
            paragraphs, paragraphs->texts.entries.items[id].bytes, (uint32_t)paragraphs->key.count, 0};
    paragraphs->list.items[id].value += value;
    return NULL;
}

struct paragraph *paragraphs_find(struct paragraphs *paragraphs, const struct text *text)
{
    uint32_t id;

    if (!make_key(paragraphs, text, false) ||
        !interner_find(&paragraphs->texts, paragraphs->key.items, paragraphs->key.count * sizeof(id), &id))
        return NULL;
    return &paragraphs->list.items[id];
}

bool paragraphs_add_to_known(struct paragraphs *paragraphs, const struct text *text, uint64_t value)
{
    struct paragraph *paragraph = paragraphs_find(paragraphs, text);

    if (paragraph)
        paragraph->value += value;
    return paragraph;
}

static const struct interned *piece_of(const struct paragraph *paragraph, size_t index)
{
    return &paragraph->set->pieces.entries.items[paragraph->pieces[index]];
}

int paragraph_compare(const struct paragraph *a, const struct paragraph *b)
{
    for (size_t i = 0; i < MIN(a->piece_count, b->piece_count); i++)
        if (a->pieces[i] != b->pieces[i])
            return strcmp(piece_of(a, i)->bytes, piece_of(b, i)->bytes);
    return COMPARE(a->piece_count, b->piece_count);
}

void paragraph_write(const struct paragraph *paragraph, FILE *stream)
{
    for (size_t i = 0; i < paragraph->piece_count; i++)
        fwrite_unlocked(piece_of(paragraph, i)->bytes, 1, piece_of(paragraph, i)->size, stream);
}

struct error *paragraphs_render(struct paragraphs *paragraphs, const struct report *report,
                                row_renderer *render)
{
    SCOPED(text) struct text text = {0};

    for (size_t i = 0; i < aggregate_row_count(report->aggregate); i++) {
        const struct aggregate_row row = aggregate_row(report->aggregate, i);

        text_clear(&text);
        TRY(render(report, &row, &text));
        TRY(paragraphs_add(paragraphs, &text, row.weight.value));
    }
    VECTOR_FOR_EACH (paragraph, &paragraphs->list)
        paragraph->value = shown_value(&report->accounts->type, paragraph->value);
    return NULL;
}
