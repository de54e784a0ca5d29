#include "sample/pipeline.h"

#include "base/memory.h"

void pipeline_deinit(struct pipeline *pipeline)
{
    if (pipeline->sink) {
        process_titles_free(pipeline->sink->titles);
        services_free(pipeline->sink->services);
        pipeline->sink->free(pipeline->sink);
    }
    accounts_deinit(&pipeline->accounts);
    interner_deinit(&pipeline->label_keys);
    wait_kinds_deinit(&pipeline->wait_kinds);
}

bool pipeline_is_done(const struct pipeline *pipeline)
{
    return pipeline->filter->max_events && pipeline->accounts.events >= pipeline->filter->max_events;
}

bool pipeline_wants(const struct pipeline *pipeline, struct sample *sample)
{
    const struct sample_filter *filter = pipeline->filter;

    return !pipeline_is_done(pipeline) &&
           (!filter->name_part || strstr(sample->labels.header->thread_name, filter->name_part)) &&
           (!filter->message_part || !sample->message || strstr(sample->message, filter->message_part)) &&
           ((pipeline->wait_kinds.are_told && !sample->labels.wait) ||
            event_labels_match(&sample->labels, &filter->conditions));
}

static struct error *note_labels(struct pipeline *pipeline, const struct label_set *set, uint64_t value)
{
    for (size_t i = 0; set->errors && i < LABEL_ERROR_COUNT; i++)
        pipeline->accounts.label_errors[i] += (set->errors >> i & 1) * value;
    for (struct label label = {0};
         pipeline->label_keys.entries.count < MAX_KEYS_NOTED && label_set_next(set, &label);)
        TRY_ALLOC(interner_string(&pipeline->label_keys, label.key));
    return NULL;
}

static struct error *add_part(struct pipeline *pipeline, struct sample *sample)
{
    struct accounts *accounts = &pipeline->accounts;
    const uint64_t value = sample->weight.value;
    struct receipt receipt = {0};

    TRY(note_labels(pipeline, sample->labels.set, value));
    if (!pipeline_wants(pipeline, sample)) {
        accounts->filtered += value;
        return NULL;
    }
    if (sample->stack) {
        accounts->needs.frames = MAX(accounts->needs.frames, sample->stack->needs.frames);
        accounts->needs.stack_bytes = MAX(accounts->needs.stack_bytes, sample->stack->needs.bytes);
    }
    for (size_t i = 0; sample->counters >> i; i++)
        pipeline_count(pipeline, i, sample->counters >> i & 1);

    if (pipeline->sink->titles && sample->labels.header)
        TRY(process_titles_watch(pipeline->sink->titles, sample->labels.header->pid, false));
    TRY(pipeline->sink->add(pipeline->sink, sample, &receipt));
    if (receipt.loss)
        pipeline_lose(pipeline, receipt.loss, value);
    else if (!receipt.printed)
        pipeline
            ->unsettled[sample->stack ? sample->stack->user_end ?: sample->stack->kernel_end : STACK_WHOLE] +=
            value;
    if (receipt.was_folded && !accounts->label_errors[LABELS_FOLDED])
        text_append(pipeline->warnings, "too many distinct label values, so further ones read (other); pick "
                                        "fewer keys with --labels, or use --where or --interval\n");
    if (receipt.filled_timeline && pipeline->warnings)
        text_append(pipeline->warnings, "the timeline is full, so further stacks are counted without their "
                                        "times; raise --max-memory, or use --interval\n");
    accounts->label_errors[LABELS_FOLDED] += receipt.was_folded * value;
    return receipt.printed ? accounts_add(accounts, pipeline->symbolizer, receipt.printed, &sample->weight)
                           : NULL;
}

struct error *pipeline_add(struct pipeline *pipeline, struct sample *sample)
{
    struct wait_parts parts;

    if (sample->labels.wait && !pipeline->wait_kinds.are_told)
        TRY_ALLOC(interner_string(&pipeline->label_keys, WAIT_KEY));
    if (!pipeline->wait_kinds.are_told)
        return add_part(pipeline, sample);
    TRY(wait_kinds_split(&pipeline->wait_kinds, pipeline->symbolizer, sample, &parts));
    pipeline->accounts.filtered += parts.idle;
    for (size_t i = 0; i < parts.count; i++)
        TRY(add_part(pipeline, &parts.each[i]));
    return NULL;
}

struct error *pipeline_add_recorded(struct pipeline *pipeline, struct sample *sample)
{
    if (sample->weight.value > INT64_MAX - pipeline->accounts.seen)
        return error_new("its counts add up to more than 2^63; the rest was left out");
    pipeline->accounts.seen += sample->weight.value;
    return pipeline_add(pipeline, sample);
}

struct error *pipeline_add_printed(struct pipeline *pipeline, const struct numbered_stack *stack)
{
    pipeline->accounts.seen++;
    return stack->user.count ? accounts_add(&pipeline->accounts, pipeline->symbolizer, stack, &ONE_EVENT)
                             : NULL;
}

void pipeline_lose(struct pipeline *pipeline, enum loss loss, uint64_t value)
{
    pipeline->accounts.lost[loss] += value;
}

void pipeline_count(struct pipeline *pipeline, size_t index, uint64_t amount)
{
    struct accounts *accounts = &pipeline->accounts;

    if (accounts->type.counters[index].kind == COUNTS_LOSS) {
        accounts->seen += amount;
        accounts->lost[FIRST_TOOL_LOSS + index] += amount;
    } else if (accounts->type.counters[index].kind != COUNTS_NOTHING) {
        accounts->counted[index] += amount;
    }
}

void pipeline_update(struct pipeline *pipeline, const struct source_totals *totals)
{
    struct accounts *accounts = &pipeline->accounts;
    uint64_t more[COUNTER_COUNT];

    for (size_t i = 0; i < COUNTER_COUNT; i++)
        more[i] = totals->counters[i] - pipeline->totals.counters[i];
    pipeline->totals = *totals;
    accounts->mapping_overflows = totals->mapping_overflows;
    accounts->seen += more[COUNTER_SEEN];
    accounts->in_kernel += more[COUNTER_IN_KERNEL];
    accounts->filtered += more[COUNTER_FILTERED];
    accounts->lost[LOSS_BUFFER_FULL] += more[COUNTER_BUFFER_FULL];
    accounts->lost[LOSS_NO_WORKSPACE] += more[COUNTER_NO_WORKSPACE];
    for (size_t i = 0; i < MAX_TOOL_COUNTERS; i++)
        pipeline_count(pipeline, i, more[COUNTER_TOOL + i]);
}

struct error *pipeline_settle(struct pipeline *pipeline, bool ran_out)
{
    struct accounts *accounts = &pipeline->accounts;

    TRY(pipeline->sink->settle(pipeline->sink, accounts));
    memset(pipeline->unsettled, 0, sizeof(pipeline->unsettled));
    if (!ran_out)
        return NULL;

    const uint64_t accounted = accounts->reported + accounts->filtered + accounts_lost(accounts);
    accounts->ran_out_of_memory = true;
    accounts->lost[LOSS_NO_MEMORY] += accounts->seen - MIN(accounts->seen, accounted);
    accounts->needs.memory = 2 * memory_limit().size;
    return NULL;
}

struct error *pipeline_reset(struct pipeline *pipeline)
{
    accounts_keep_worst_files(&pipeline->accounts);
    if (pipeline->sink->titles)
        TRY(process_titles_reset(pipeline->sink->titles));
    return pipeline->sink->reset ? pipeline->sink->reset(pipeline->sink) : NULL;
}
