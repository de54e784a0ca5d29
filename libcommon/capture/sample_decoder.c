#include "capture/sample_decoder.h"

#include <malloc.h>

#include "base/clock.h"
#include "session/label_use.h"

/* What a cell holds is lost if its code is replaced, so it does not stay there long. */
#define COLLECT_INTERVAL (50 * MILLISECOND)

static struct error *add(struct gathering *gathering, struct event_labels *labels, const struct stack *stack,
                         const struct weight *weight)
{
    struct session *session = gathering->session;
    struct accounts *accounts = &session->accounts;
    enum aggregate_outcome outcome;

    accounts_add_label_errors(accounts, labels->set->errors, weight->value);
    if (!event_labels_match(labels, &session->options->conditions)) {
        accounts->filtered += weight->value;
        return NULL;
    }
    if (!weight->value && !weight->events)
        return NULL;
    accounts_note_needs(accounts, stack);
    TRY(aggregate_add(gathering->aggregate, labels, stack, weight, &outcome));
    if (outcome == AGGREGATE_FULL || outcome == AGGREGATE_NO_ROOM)
        accounts->lost[outcome == AGGREGATE_FULL ? LOSS_TABLE_FULL : LOSS_NO_MEMORY] += weight->value;
    if (outcome == AGGREGATE_FOLDED && !accounts->label_errors[LABELS_FOLDED])
        console_warn(&session->console, "too many distinct label values, so further ones read (other); pick "
                                        "fewer keys with --labels, or use --where or --interval");
    if (outcome == AGGREGATE_FOLDED)
        accounts->label_errors[LABELS_FOLDED] += weight->value;
    return NULL;
}

static struct error *add_stack_record(struct gathering *gathering, struct bytes bytes)
{
    struct session *session = gathering->session;
    const struct stack_record *record = (const void *)bytes.data;
    struct event_labels labels = {.header = &record->charge.header};
    const struct stack *stack = NULL;

    TRY(session_labels(session, &bytes, &labels.set));

    /* An unwanted stack is unwound only so that BPF can stop sending it. */
    struct reader rest = reader_at(bytes, sizeof(*record));
    gathering->steps.count = 0;
    if (gathering->cells || event_labels_match(&labels, &session->options->conditions))
        TRY(capture_decode(session->capture, record, reader_take(&rest, reader_left(&rest)),
                           gathering->cells ? &gathering->steps : NULL, &stack));
    if (gathering->cells)
        TRY(count_slots_learn(gathering->cells, record, &labels, stack, &gathering->steps));
    if (record->charge.kind == CHARGE_AND_KEEP)
        TRY(kept_events_put(&gathering->kept, record->charge.owner, &labels, stack));
    return add(gathering, &labels, stack, &record->charge.weight);
}

static struct error *add_to_kept(struct gathering *gathering, const struct charge_record *charge)
{
    const struct saved_event *kept = kept_events_get(&gathering->kept, charge);

    if (!kept)
        return error_new("BPF added to a stack that it had not sent");

    struct event_header header = kept->header;
    if (charge->kind == CHARGE_KEPT_RENAMED) {
        memcpy(header.thread_name, charge->header.thread_name, NAME_SIZE);
        if (header.tid == header.pid)
            memcpy(header.comm, header.thread_name, NAME_SIZE);
    }
    return add(gathering, &(struct event_labels){.header = &header, .set = &kept->labels}, &kept->stack,
               &charge->weight);
}

static struct error *on_record(void *context, struct bytes bytes)
{
    struct gathering *gathering = context;
    const struct charge_record *charge = (const void *)bytes.data;

    if (gathering->session->is_out_of_memory)
        return NULL;
    if (bytes.size >= sizeof(struct stack_record))
        return add_stack_record(gathering, bytes);
    if (bytes.size != sizeof(*charge))
        return error_new("BPF sent a record of only %zu bytes", bytes.size);
    if (charge->kind != CHARGE_THREAD_ENDED)
        return add_to_kept(gathering, charge);
    kept_events_forget(&gathering->kept, charge->owner);
    return NULL;
}

static struct error *on_cell(void *context, const struct saved_event *event, const struct weight *weight)
{
    struct gathering *gathering = context;

    if (event)
        return add(gathering, &(struct event_labels){.header = &event->header, .set = &event->labels},
                   &event->stack, weight);
    gathering->session->accounts.lost[LOSS_CODE_REPLACED] += weight->value;
    return NULL;
}

struct error *gathering_collect(struct gathering *gathering)
{
    gathering->collected_at = clock_now();
    return gathering->cells && !gathering->session->is_out_of_memory
               ? count_slots_collect(gathering->cells, on_cell, gathering)
               : NULL;
}

static struct error *after_batch(void *context, bool is_last)
{
    struct gathering *gathering = context;

    return is_last || clock_now() - gathering->collected_at > COLLECT_INTERVAL ? gathering_collect(gathering)
                                                                               : NULL;
}

static struct error *start_aggregate(struct gathering *gathering)
{
    const struct options *options = gathering->session->options;
    const struct aggregate_options aggregate = {
        .keys = options_aggregate_keys(options),
        .by_address = options->style.frames.address != ADDRESS_NONE,
        .max_rows = options->max_rows,
        .has_budget = true,
    };

    aggregate_free(TAKE(gathering->aggregate));
    return aggregate_new(&aggregate, gathering->session->symbolizer, &gathering->aggregate);
}

struct error *gathering_restart(struct gathering *gathering)
{
    if (gathering->cells)
        count_slots_mark(gathering->cells);
    kept_events_mark(&gathering->kept);
    accounts_keep_worst_files(&gathering->session->accounts);
    TRY(start_aggregate(gathering));
    TRY(capture_reset(gathering->session->capture));
    malloc_trim(0); /* or the next aggregate would find its memory taken */
    return NULL;
}

struct error *gathering_load(struct gathering *gathering, struct session *session,
                             struct capture_request request)
{
    const struct options *options = session->options;
    struct bpf_object *bpf = *request.skeleton->obj;
    const bool counts_in_kernel = bpf_object__find_map_by_name(bpf, "cells");

    *gathering = (struct gathering){.session = session};
    if (options->sampling.frequency || options->sampling.period)
        session->accounts.hints[LOSS_BUFFER_FULL] = "sample less often, or narrow the target";
    request.handler = on_record;
    request.after_batch = after_batch;
    request.context = gathering;
    if (counts_in_kernel) {
        request.channel.wakes_early = true;
        request.settings->count.by_thread = options->style.counts_time || label_is_used(options, "tid");
        request.settings->count.by_cpu = label_is_used(options, "cpu");
        TRY(count_slots_configure(bpf, options->kernel_rows, &request.settings->count));
    }
    TRY(session_load(session, request));
    if (counts_in_kernel)
        TRY(count_slots_new(bpf, session->capture, &gathering->cells));
    return start_aggregate(gathering);
}

void gathering_deinit(struct gathering *gathering)
{
    aggregate_free(gathering->aggregate);
    count_slots_free(gathering->cells);
    free(gathering->steps.items);
    kept_events_deinit(&gathering->kept);
}
