#include "capture/sample_decoder.h"

void sample_decoder_deinit(struct sample_decoder *decoder)
{
    count_slots_free(decoder->slots);
    saved_events_deinit(&decoder->saved);
    wakers_deinit(&decoder->wakers);
    stack_decoder_deinit(&decoder->stacks);
    label_reader_free(decoder->labels);
    free(decoder->steps.items);
}

/* An event may be sent only to be saved, before its weight is known. */
static struct error *hand_over(const struct sample_decoder *decoder, struct sample *sample)
{
    return sample->weight.value || sample->weight.events ? pipeline_add(decoder->pipeline, sample) : NULL;
}

static bool find_sections(struct reader *reader, struct sections *sections)
{
    for (struct section_header header; reader_left(reader);) {
        reader_copy(reader, &header, sizeof(header));
        if (header.tag >= ARRAY_SIZE(sections->by_tag))
            return false;
        sections->by_tag[header.tag] = reader_take(reader, header.size);
    }
    return !reader->failed;
}

static struct error *decode_stacks(struct sample_decoder *decoder, const struct sections *sections,
                                   struct sample *sample)
{
    const struct bytes bytes = sections->by_tag[TAG_STACKS];
    const struct stack_section *stacks = (const void *)(bytes.data - sizeof(stacks->section));
    const size_t fixed_size = sizeof(*stacks) - sizeof(stacks->section);

    if (bytes.size < fixed_size || stacks->user.size > bytes.size - fixed_size)
        return error_new("BPF sent stacks of only %zu bytes", bytes.size);
    decoder->steps.count = 0;
    TRY(stack_decoder_decode(&decoder->stacks, sample->labels.header, stacks, sections,
                             decoder->slots ? &decoder->steps : NULL));
    sample->stack = &decoder->stacks.stack;
    return decoder->slots ? count_slots_learn(decoder->slots, stacks, sample, &decoder->steps) : NULL;
}

static struct error *decode_event(struct sample_decoder *decoder, const struct event_record *record,
                                  struct reader *rest)
{
    struct sample sample = {.labels.header = &record->header, .weight = record->weight};
    struct sections sections = {0};

    if (!find_sections(rest, &sections))
        return error_new("BPF sent a record with a damaged section");
    TRY(label_reader_read(decoder->labels, &record->header, sections.by_tag[TAG_LABELS], &sample.labels.set));
    if (decoder->tool.decode && (decoder->tool.adds_labels || pipeline_wants(decoder->pipeline, &sample)))
        TRY(decoder->tool.decode(decoder->tool.context, &decoder->stacks, sections.by_tag[TAG_TOOL],
                                 &sample));
    /* An unwanted stack is unwound only so that BPF can stop sending it, or if its waker's labels, which
     * are yet to come, may make it wanted. */
    if (sections.by_tag[TAG_STACKS].size &&
        (decoder->slots || decoder->wakers.options.are_taken || pipeline_wants(decoder->pipeline, &sample)))
        TRY(decode_stacks(decoder, &sections, &sample));
    TRY(wakers_join(&decoder->wakers, record->owner, &sample));
    if (record->type == RECORD_EVENT_TO_SAVE && sample.stack)
        TRY(saved_events_put(&decoder->saved, record->owner, &sample));
    return hand_over(decoder, &sample);
}

static struct error *decode_waker(struct sample_decoder *decoder, const struct event_record *record,
                                  struct reader *rest)
{
    struct sections sections = {0};

    if (!find_sections(rest, &sections))
        return error_new("BPF sent a record with a damaged section");
    TRY(decode_stacks(decoder, &sections, &(struct sample){.labels.header = &record->header}));
    return wakers_add_waker(&decoder->wakers, decoder->stacks.symbolizer, record, &decoder->stacks.stack);
}

static struct error *add_to_saved(struct sample_decoder *decoder, const struct event_record *record)
{
    const struct saved_event *saved = saved_events_get(&decoder->saved, record);
    if (!saved)
        return error_new("BPF added to a stack that it had not sent");

    struct event_header header = saved->header;
    if (record->type == RECORD_MORE_WEIGHT_RENAMED) {
        memcpy(header.thread_name, record->header.thread_name, NAME_SIZE);
        if (header.tid == header.pid)
            memcpy(header.comm, header.thread_name, NAME_SIZE);
    }

    struct sample sample = {.labels = {.header = &header, .set = &saved->labels},
                            .stack = &saved->stack,
                            .weight = record->weight};
    TRY(wakers_join(&decoder->wakers, record->owner, &sample));
    return hand_over(decoder, &sample);
}

struct error *sample_decoder_decode(void *context, struct bytes bytes)
{
    struct sample_decoder *decoder = context;
    struct reader reader = reader_at(bytes, 0);
    const struct event_record *record = (const void *)reader_take(&reader, sizeof(*record)).data;

    if (!record)
        return error_new("BPF sent a record of only %zu bytes", bytes.size);
    if (decoder->discards)
        return NULL;
    switch (record->type) {
    case RECORD_EVENT:
    case RECORD_EVENT_TO_SAVE:
        return decode_event(decoder, record, &reader);
    case RECORD_WAKER:
    case RECORD_WAKER_ON_IRQ_STACK:
    case RECORD_WAKER_FOR_OTHERS:
        return decode_waker(decoder, record, &reader);
    case RECORD_WOKEN:
        return wakers_add_woken(&decoder->wakers, record);
    case RECORD_MORE_WEIGHT:
    case RECORD_MORE_WEIGHT_RENAMED:
        return add_to_saved(decoder, record);
    case RECORD_SLOT_WEIGHT:
        return count_slots_add(decoder->slots, record, decoder->pipeline);
    case RECORD_OUTER_PAGE:
        return outer_pages_add(&decoder->stacks.outer_pages, bytes);
    case RECORD_THREAD_ENDED:
        saved_events_forget(&decoder->saved, record->owner);
        wakers_forget(&decoder->wakers, record->owner);
    }
    return NULL;
}
