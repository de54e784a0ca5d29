#include "capture/probe_events.h"

#include <inttypes.h>

#include "process/process_memory.h"
#include "sample/frame_text.h"

static const struct address_space *address_space_at(const struct probe_events *events, uint64_t time)
{
    const struct address_space *space;

    error_free(stack_decoder_address_space(events->stacks, events->header->pid, time, &space));
    return space;
}

static void name_address(void *context, uint64_t address, bool is_user, struct text *text)
{
    const struct probe_events *events = context;
    struct symbolizer *symbolizer = events->stacks->symbolizer;
    struct frame frame = {.kind = FRAME_KERNEL, .offset = address};
    const struct named_frame *named = NULL;
    uint32_t id;

    if (is_user)
        address_space_locate(address_space_at(events, events->header->time), address, false,
                             events->header->time, &frame);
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
    const struct probe_events *events = context;
    const struct event_header *header = events->header;
    const struct address_space *space = address_space_at(events, header->time);

    /* The second look comes after the read, so that neither an exec nor a reused pid can slip in. */
    return space && (late_string_from_file(space, header->time, address, buffer, size) ||
                     (late_string_from_process(header->tid, address, buffer, size) &&
                      address_space_at(events, clock_now()) == space));
}

static struct error *decode(void *context, const struct stack_decoder *stacks, struct bytes bytes,
                            struct sample *sample)
{
    struct probe_events *events = context;
    struct reader reader = reader_at(bytes, 0);
    const uint64_t site = reader_u64(&reader);
    const struct vm_output *output = (const void *)reader_take(&reader, sizeof(*output)).data;

    if (!output || site >= events->plan->attachments.count)
        return error_new("BPF sent a record that is no event");

    const struct probe *probe = events->plan->attachments.items[site].probe;
    const struct message_input input = {output,
                                        reader_take(&reader, reader_left(&reader)),
                                        events->string_slot_size,
                                        name_address,
                                        reread_string,
                                        events};

    events->stacks = stacks;
    events->header = sample->labels.header;
    text_clear(&events->message);
    if (message_format(probe, &input, &events->message, &events->values))
        sample->counters |= 1U << EVENTS_WITH_FAULTS;
    TRY_ALLOC(!events->message.failed);
    sample->probe = probe->text;
    sample->function = probe->spec.title;
    sample->message = text_string(&events->message);
    sample->values = &events->values;
    return NULL;
}

void probe_events_init(struct probe_events *events, const struct plan *plan, uint32_t string_size,
                       struct probe_settings *settings, struct capture_request *request)
{
    *events = (struct probe_events){.plan = plan, .string_slot_size = string_size + 1};
    *settings = (struct probe_settings){.has_entries = plan->has_entries,
                                        .string_slot_size = events->string_slot_size,
                                        .string_count = plan->string_count};
    VECTOR_FOR_EACH (instruction, &plan->code)
        settings->opcodes |= 1ULL << instruction->opcode;
    /* A uprobe can wait for a page, so its strings never need a second try. */
    VECTOR_FOR_EACH (site, &plan->attachments)
        request->needs_mappings |= message_has_conversion(site->probe, 'U') ||
                                   (site->kind != ATTACH_UPROBE && message_has_conversion(site->probe, 's'));
    request->decoder = (struct tool_decoder){.decode = decode, .context = events};
    request->channel.record_offset = offsetof(struct probe_workspace, record);
    request->channel.tool_section_size = (uint32_t)align_up(
        sizeof(struct probe_section) + (uint64_t)events->string_slot_size * plan->string_count,
        sizeof(uint64_t));
}

void probe_events_deinit(struct probe_events *events)
{
    text_deinit(&events->message);
    text_deinit(&events->values.strings);
}
