#include "session/streaming.h"

#include <inttypes.h>

#include "base/clock.h"
#include "process/process_memory.h"

/* The longest that an event waits to be printed. */
#define LATENCY (20 * MILLISECOND)

/* How often the frames and files of earlier events are forgotten. */
#define PURGE_INTERVAL (10 * SECOND)

static size_t cells_size(const struct streaming *streaming)
{
    return align_up((uint64_t)streaming->cells.string_slot_size * streaming->cells.string_count, 8);
}

static const struct address_space *address_space_at(const struct streaming *streaming, uint64_t time)
{
    const struct address_space *space;

    error_free(capture_address_space(streaming->session->capture, streaming->header->pid, time, &space));
    return space;
}

static void name_address(void *context, uint64_t address, bool is_user, struct text *text)
{
    const struct streaming *streaming = context;
    struct symbolizer *symbolizer = streaming->session->symbolizer;
    struct frame frame = {.kind = FRAME_KERNEL, .offset = address};
    const struct named_frame *named = NULL;
    uint32_t id;

    if (is_user)
        address_space_locate(address_space_at(streaming, streaming->header->time), address, false,
                             streaming->header->time, &frame);
    /* Any number may come here, and each that is named stays in memory. */
    if (frame.kind == FRAME_FILE || (!is_user && (int64_t)address < 0))
        error_free(symbolizer_intern(symbolizer, &frame, &id) ?: symbolizer_name(symbolizer, id, &named));
    if (named)
        frame_text_append_name(text, named, &(struct frame_style){.offset = true, .module = is_user});
    else
        text_printf(text, "[0x%" PRIx64 "]", address);
}

static bool reread_string(void *context, uint64_t address, char *buffer, size_t size)
{
    const struct streaming *streaming = context;
    const struct event_header *header = streaming->header;
    const struct address_space *space = address_space_at(streaming, header->time);

    /* The second look comes after the read, so that neither an exec nor a reused pid can slip in. */
    return space && (late_string_from_file(space, header->time, address, buffer, size) ||
                     (late_string_from_process(header->tid, address, buffer, size) &&
                      address_space_at(streaming, clock_now()) == space));
}

static struct error *take_stack(struct streaming *streaming, struct reader *reader,
                                struct numbered_stack *numbered)
{
    struct session *session = streaming->session;
    const struct stack_record *record = (const void *)reader_take(reader, sizeof(*record)).data;
    const struct stack *stack;

    if (!record)
        return error_new("BPF sent an event without its stack");
    TRY(capture_decode(session->capture, record, reader_take(reader, reader_left(reader)), NULL, &stack));
    accounts_note_needs(&session->accounts, stack);
    return number_stack(session->symbolizer, stack, streaming->options.style.addresses, &streaming->numbers,
                        numbered);
}

static struct error *emit(struct streaming *streaming, const struct event *event)
{
    struct session *session = streaming->session;
    struct text *text = &streaming->text;

    if (!streaming->options.aggregate && output_is_backed_up(session->output)) {
        session->accounts.lost[LOSS_SLOW_READER]++;
        return NULL;
    }
    text_clear(text);
    TRY(streaming->options.writer(event, &streaming->options.style, session->symbolizer, text));
    TRY_ALLOC(!text->failed);
    if (!streaming->options.aggregate) {
        fputs(text_string(text), output_stream(session->output));
    } else if (!paragraphs_add_to_known(&streaming->counts, text, 1)) {
        if (streaming->budget.is_spent || streaming->counts.list.count >= session->options->max_rows) {
            session->accounts.lost[streaming->budget.is_spent ? LOSS_NO_MEMORY : LOSS_TABLE_FULL]++;
            return NULL;
        }
        TRY(paragraphs_add(&streaming->counts, text, 1));
        memory_budget_add(&streaming->budget, text->chars.count / 2);
    }
    return accounts_add(&session->accounts, session->symbolizer, event->stack ?: &(struct numbered_stack){0},
                        &ONE_EVENT);
}

static bool has_enough(const struct streaming *streaming)
{
    return streaming->options.max_events &&
           streaming->session->accounts.reported >= streaming->options.max_events;
}

static bool is_wanted(const struct streaming *streaming, struct event_labels *labels)
{
    return !has_enough(streaming) &&
           strstr(labels->header->thread_name, streaming->options.name_part ?: "") &&
           event_labels_match(labels, &streaming->session->options->conditions);
}

static struct error *print_record(void *context, struct bytes bytes)
{
    struct streaming *streaming = context;
    struct session *session = streaming->session;
    const struct label_set *set;

    if (session->is_out_of_memory)
        return NULL;
    TRY(session_labels(session, &bytes, &set));
    accounts_add_label_errors(&session->accounts, set->errors, 1);

    struct reader reader = reader_at(bytes, 0);
    const struct probe_record *record = (const void *)reader_take(&reader, sizeof(*record)).data;

    if (!record || record->site >= streaming->plan->attachments.count)
        return error_new("BPF sent a record that is no event");

    const struct probe *probe = streaming->plan->attachments.items[record->site].probe;
    const struct message_input input = {&record->output,
                                        reader_take(&reader, cells_size(streaming)),
                                        streaming->cells.string_slot_size,
                                        name_address,
                                        reread_string,
                                        streaming};
    struct event_labels labels = {.header = streaming->header = &record->header, .set = set};
    const bool wanted = is_wanted(streaming, &labels);

    text_clear(&streaming->message);
    const bool has_fault = wanted && message_format(probe, &input, &streaming->message, &streaming->values);
    TRY_ALLOC(!streaming->message.failed);
    if (!wanted || !strstr(text_string(&streaming->message), streaming->options.message_part ?: "")) {
        session->accounts.filtered++;
        return NULL;
    }

    /* A thread that was overtaken on its way to the buffer was still in its probe at the later time. */
    streaming->latest = MAX(streaming->latest, MAX(record->header.time, session->began));
    struct numbered_stack stack;
    struct event event = {&record->header,
                          streaming->latest - session->began,
                          probe,
                          &streaming->values,
                          text_string(&streaming->message),
                          &streaming->labels,
                          NULL};
    if (session->options->stacks.kernel || session->options->stacks.user) {
        TRY(take_stack(streaming, &reader, &stack));
        event.stack = &stack;
    }
    TRY_ALLOC(event_labels_list(&labels,
                                session->options->shows_all_labels ? NULL : &session->options->label_keys,
                                &streaming->labels));
    TRY(emit(streaming, &event));
    session->accounts.faults += has_fault;
    session->is_over |= has_enough(streaming);
    return NULL;
}

static struct error *flush_events(void *context, bool is_last)
{
    const struct streaming *streaming = context;

    return is_last ? NULL : output_flush(streaming->session->output);
}

static const char *hint_for_full_buffer(uint64_t size)
{
    const uint64_t largest = channel_largest_size();

    /* A size is rounded up to a power of two. */
    if (size <= largest / 2)
        return "raise -b, or add a predicate";
    return largest < LARGEST_RING ? "raise -b and the limit on memory, or add a predicate"
                                  : "add a predicate";
}

struct error *streaming_load(struct streaming *streaming, struct session *session, const struct plan *plan,
                             const struct stream_options *options, struct capture_request request,
                             struct probe_settings *settings)
{
    *settings = (struct probe_settings){.has_entries = plan->has_entries,
                                        .string_slot_size = options->string_size + 1,
                                        .string_count = plan->string_count};
    VECTOR_FOR_EACH (instruction, &plan->code)
        settings->opcodes |= 1ULL << instruction->opcode;
    *streaming =
        (struct streaming){.session = session, .plan = plan, .options = *options, .cells = *settings};
    VECTOR_FOR_EACH (site, &plan->attachments) {
        streaming->options.style.has_messages |= site->probe->has_format;
        /* A uprobe can wait for a page, so its strings never need a second try. */
        request.needs_mappings |= message_has_conversion(site->probe, 'U') ||
                                  (site->kind != ATTACH_UPROBE && message_has_conversion(site->probe, 's'));
    }
    request.channel.workspace_size = (uint32_t)(sizeof(struct probe_workspace) + cells_size(streaming));
    session->accounts.hints[LOSS_BUFFER_FULL] = hint_for_full_buffer(request.channel.buffer_size);
    session->accounts.hints[LOSS_TABLE_FULL] = "too many events differ for -A; print less that varies";
    request.channel.wake_interval = LATENCY;
    request.handler = print_record;
    request.after_batch = flush_events;
    request.context = streaming;
    return session_load(session, request);
}

void streaming_deinit(struct streaming *streaming)
{
    text_deinit(&streaming->message);
    text_deinit(&streaming->values.strings);
    text_deinit(&streaming->text);
    free(streaming->labels.items);
    free(streaming->numbers.items);
    paragraphs_deinit(&streaming->counts);
}

static int largest_first(const void *left, const void *right)
{
    const struct paragraph *a = left, *b = right;

    return COMPARE(b->value, a->value) ?: paragraph_compare(a, b);
}

struct error *streaming_run(struct streaming *streaming)
{
    struct session *session = streaming->session;

    if (streaming->options.writer == event_text)
        event_text_header(&streaming->options.style, &streaming->text);
    session->shows_status &=
        streaming->options.aggregate || !output_path_is_stdout(session->options->output_path);
    TRY(session_start(session, text_string(&streaming->text)));
    streaming->options.style.unix_start = clock_to_unix(session->began);
    for (uint64_t purged_at = session->began; !session->is_over;) {
        if (clock_now() - purged_at > PURGE_INTERVAL) {
            session_hold_reserve(session, false);
            accounts_keep_worst_files(&session->accounts);
            TRY(capture_reset(session->capture));
            session_hold_reserve(session, true);
            purged_at = clock_now();
        }
        TRY(session_collect(session, clock_now() + LATENCY));
    }
    TRY(session_stop(session));
    if (streaming->budget.is_spent) /* each event that was lost may have been unlike any other */
        session->accounts.needs.memory =
            memory_budget_need(&streaming->budget, 1 + (double)session->accounts.lost[LOSS_NO_MEMORY] /
                                                           (double)streaming->counts.list.count);
    session_settle(session);

    VECTOR_SORT(&streaming->counts.list, largest_first);
    VECTOR_FOR_EACH (count, &streaming->counts.list) {
        paragraph_write(count, output_stream(session->output));
        fprintf(output_stream(session->output), "-->COUNT %" PRIu64 "\n\n", count->value);
    }
    return session_finish(session);
}
