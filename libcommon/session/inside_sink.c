#include "session/inside_sink.h"

struct inside_sink {
    struct sink sink;
    struct sink *next;
    struct inside *inside;
    struct pipeline *pipeline;
};

static void begin(struct sink *sink, uint64_t time, const char *header, FILE *stream)
{
    struct sink *next = ((struct inside_sink *)sink)->next;

    next->begin(next, time, header, stream);
}

/* The time of a slow call within this one has been passed on already. */
static struct error *pass_parts(const struct inside_sink *own, const struct sample *call)
{
    VECTOR_FOR_EACH (part, &own->inside->parts) {
        struct sample sample = *call;
        struct receipt receipt = {0};

        sample.stack = part->stack ?: call->stack;
        sample.weight = (struct weight){.value = part->time, .events = part == own->inside->parts.items};
        if (part->kind == PART_INNER_CALL)
            own->pipeline->accounts.filtered += part->time;
        else
            TRY(own->next->add(own->next, &sample, &receipt));
        if (receipt.loss)
            pipeline_lose(own->pipeline, receipt.loss, part->time);
    }
    return NULL;
}

static struct error *add(struct sink *sink, struct sample *sample, struct receipt *receipt)
{
    const struct inside_sink *own = (const void *)sink;
    struct inside *inside = own->inside;
    const struct call_section *record = &inside->timing->call;
    const struct event_header *header = sample->labels.header;

    own->next->services = sink->services;
    if (record->kind != CALL_ENDED)
        return call_pieces_add(&inside->pieces, header, record, sample->stack);
    inside->parts.count = 0;
    TRY(call_pieces_split(&inside->pieces, header, record, inside->passes_parts, &inside->parts));
    if (!inside->passes_parts)
        return own->next->add(own->next, sample, receipt);
    TRY(pass_parts(own, sample));
    return call_pieces_add(&inside->pieces, header, record, NULL);
}

static struct error *settle(struct sink *sink, struct accounts *accounts)
{
    struct sink *next = ((struct inside_sink *)sink)->next;

    return next->settle(next, accounts);
}

static struct error *write_report(struct sink *sink, const struct accounts *accounts, struct time_span covers,
                                  FILE *stream)
{
    struct sink *next = ((struct inside_sink *)sink)->next;

    return next->write(next, accounts, covers, stream);
}

/* That there is one keeps the modules of the pieces' frames from being dropped during the run. */
static struct error *reset(struct sink *sink)
{
    struct sink *next = ((struct inside_sink *)sink)->next;

    return next->reset ? next->reset(next) : NULL;
}

static void free_sink(struct sink *sink)
{
    AUTO_FREE struct inside_sink *own = (void *)sink;

    own->next->free(own->next);
}

/* The end of a wait has no labels, so it must not meet the filter. */
static struct error *decode(void *context, const struct stack_decoder *stacks, struct bytes bytes,
                            struct sample *sample)
{
    struct inside *inside = context;

    TRY(inside->decoder.decode(inside->decoder.context, stacks, bytes, sample));
    if (inside->timing->call.kind != CALL_RESUMED)
        return NULL;
    sample->weight.events = 0;
    return call_pieces_add(&inside->pieces, sample->labels.header, &inside->timing->call, NULL);
}

struct error *inside_load(struct inside *inside, struct session *session, struct capture_request request,
                          sink_opener *open_sink, struct sink **opened)
{
    inside->decoder = request.decoder;
    request.decoder.decode = decode;
    request.decoder.context = inside;
    request.type.counters[PIECES_LOST] =
        (struct tool_counter){COUNTS_NOTE, NULL, "{} of the samples and waits inside calls were lost"};
    request.sink_keeps_stacks = true;
    TRY(session_load(session, request, open_sink));

    struct inside_sink *own = malloc(sizeof(*own));
    TRY_ALLOC(own);
    *opened = session->pipeline.sink;
    *own = (struct inside_sink){.sink = {begin, add, settle, write_report, reset, free_sink, NULL, NULL},
                                .next = *opened,
                                .inside = inside,
                                .pipeline = &session->pipeline};
    session->pipeline.sink = &own->sink;
    return NULL;
}

void inside_deinit(struct inside *inside)
{
    free(inside->parts.items);
    call_pieces_deinit(&inside->pieces);
}
