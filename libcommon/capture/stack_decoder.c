#include "capture/stack_decoder.h"

#include "capture/chain_decoder.h"
#include "unwind/unwinder.h"

struct stack_decoder {
    struct tracker *tracker;
    struct unwind_cache *cache;
    struct frame_setup_cache setups;
    struct chain_decoder *chains;
    uint32_t max_frames;
    struct stack stack;
};

struct error *stack_decoder_new(const struct bpf_object *bpf, struct tracker *tracker,
                                struct locator *locator, uint32_t max_frames, struct stack_decoder **result)
{
    AUTO(stack_decoder) struct stack_decoder *decoder = malloc(sizeof(*decoder));

    TRY_ALLOC(decoder);
    *decoder = (struct stack_decoder){.tracker = tracker, .max_frames = max_frames};
    TRY(unwind_cache_new(locator, &decoder->cache));
    TRY(chain_decoder_new(bpf, &decoder->chains));
    *result = TAKE(decoder);
    return NULL;
}

void stack_decoder_free(struct stack_decoder *decoder)
{
    if (!decoder)
        return;
    unwind_cache_free(decoder->cache);
    frame_setup_cache_deinit(&decoder->setups);
    chain_decoder_free(decoder->chains);
    free(decoder->stack.frames.items);
    free(decoder);
}

static struct error *decode_kernel(const struct stack_record *record, struct stack *stack)
{
    if (record->kernel_size < 0) {
        stack->kernel_end = STACK_KERNEL_MISSED;
        return NULL;
    }
    stack->kernel_count = MIN((size_t)record->kernel_size / sizeof(record->kernel[0]), MAX_KERNEL_FRAMES);
    if (stack->kernel_count == MAX_KERNEL_FRAMES)
        stack->kernel_end = STACK_KERNEL_DEPTH_LIMIT;
    for (size_t i = 0; i < stack->kernel_count; i++) {
        const uint64_t address = record->kernel[i];
        const struct frame frame = {
            .kind = FRAME_KERNEL, .offset = address, .address = address, .after_call = i > 0};

        TRY_ALLOC(VECTOR_PUSH(&stack->frames, frame));
    }
    return NULL;
}

static struct error *decode_user(struct stack_decoder *decoder, const struct stack_record *record,
                                 struct bytes rest, struct walk_rules *steps)
{
    struct stack *stack = &decoder->stack;
    struct unwind_request request = {
        .copy = &record->user,
        .stack_bytes = rest,
        .time = record->charge.header.time,
        .max_frames = decoder->max_frames,
        .steps = steps,
        .pid = record->charge.header.pid,
        .tid = record->charge.header.tid,
        .setups = &decoder->setups,
        .needs = &stack->needs,
    };

    if (decoder->tracker)
        TRY(tracker_find(decoder->tracker, record->charge.header.pid, request.time, &request.space));
    if (record->user_kind == USER_STACK_CHAIN)
        return chain_decoder_decode(decoder->chains,
                                    &(struct chain_request){rest, request.space, request.time,
                                                            request.max_frames, &record->user.registers,
                                                            decoder->cache},
                                    stack);
    if (record->user_kind == USER_STACK_COPY)
        return unwind(decoder->cache, &request, &stack->frames, &stack->user_end);

    struct frame leaf;
    address_space_locate(request.space, record->user.registers.value[REGISTER_PC], false, request.time,
                         &leaf);
    stack->user_end = STACK_32_BIT;
    TRY_ALLOC(VECTOR_PUSH(&stack->frames, leaf));
    return NULL;
}

struct error *stack_decoder_decode(struct stack_decoder *decoder, const struct stack_record *record,
                                   struct bytes rest, struct walk_rules *steps, struct stack **result)
{
    decoder->stack = (struct stack){.frames = decoder->stack.frames};
    decoder->stack.frames.count = 0;
    *result = &decoder->stack;
    TRY(decode_kernel(record, &decoder->stack));
    return record->user_kind == USER_STACK_NONE ? NULL : decode_user(decoder, record, rest, steps);
}

void stack_decoder_forget(struct stack_decoder *decoder, const struct module *module)
{
    unwind_cache_forget(decoder->cache, module);
}

struct error *stack_decoder_purge(struct stack_decoder *decoder, const struct module_listener *listener)
{
    return decoder->chains ? chain_decoder_purge(decoder->chains, listener) : NULL;
}
