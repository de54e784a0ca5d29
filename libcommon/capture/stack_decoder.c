#include "capture/stack_decoder.h"

#include "capture/kernel_frames.h"
#include "capture/large_frames.h"

struct error *stack_decoder_init(struct stack_decoder *decoder, const struct bpf_object *bpf,
                                 struct locator *locator)
{
    TRY(unwind_cache_new(locator, runtime_unwinder, &decoder->cache));
    return chain_decoder_new(bpf, &decoder->chains);
}

void stack_decoder_deinit(struct stack_decoder *decoder)
{
    unwind_cache_free(decoder->cache);
    frame_setup_cache_deinit(&decoder->setups);
    jit_entry_cache_deinit(&decoder->jit_entries);
    chain_decoder_free(decoder->chains);
    outer_pages_deinit(&decoder->outer_pages);
    free(decoder->stack.frames.items);
}

static struct error *decode_kernel(const struct stack_section *stacks, struct stack *stack)
{
    if (stacks->kernel_size < 0) {
        stack->kernel_end = STACK_KERNEL_MISSED;
        return NULL;
    }
    stack->kernel_count = MIN((size_t)stacks->kernel_size / sizeof(stacks->kernel[0]), MAX_KERNEL_FRAMES);
    if (stack->kernel_count == MAX_KERNEL_FRAMES)
        stack->kernel_end = STACK_KERNEL_DEPTH_LIMIT;
    for (size_t i = 0; i < stack->kernel_count; i++) {
        const uint64_t address = stacks->kernel[i];
        const struct frame frame = {
            .kind = FRAME_KERNEL, .offset = address, .address = address, .after_call = i > 0};

        TRY_ALLOC(VECTOR_PUSH(&stack->frames, frame));
    }
    return NULL;
}

static struct error *decode_copy(struct stack_decoder *decoder, struct unwind_request request)
{
    const struct stack_copy *sent = request.copy;

    request.large_frames = &(struct frame_extents){0};
    TRY(outer_pages_join(&decoder->outer_pages, &request.copy, &request.stack_bytes));
    TRY(unwind(decoder->cache, &request, &decoder->stack.frames, &decoder->stack.user_end));
    if (decoder->large_frames)
        large_frames_learn(decoder->large_frames, sent, &request);
    return NULL;
}

static struct error *decode_user(struct stack_decoder *decoder, enum user_stack_kind kind,
                                 const struct unwind_request *request)
{
    struct stack *stack = &decoder->stack;
    struct frame leaf;

    if (kind == USER_STACK_CHAIN)
        return chain_decoder_decode(decoder->chains, decoder->cache, request, stack);
    if (kind == USER_STACK_COPY)
        return decode_copy(decoder, *request);
    address_space_locate(request->space, request->copy->registers.value[REGISTER_PC], false, request->time,
                         &leaf);
    stack->user_end = STACK_32_BIT;
    TRY_ALLOC(VECTOR_PUSH(&stack->frames, leaf));
    return NULL;
}

static bool step_in_runtime(void *context, struct cursor *cursor, struct runtime_frame *result)
{
    const struct runtimes *runtimes = context;

    FOR_EACH_RUNTIME (runtime, runtimes, step)
        if (runtime->ops->step(runtime->state, cursor, result))
            return true;
    return false;
}

struct error *stack_decoder_decode(struct stack_decoder *decoder, const struct event_header *header,
                                   const struct stack_section *stacks, const struct sections *sections,
                                   struct walk_rules *steps)
{
    struct stack *stack = &decoder->stack;
    struct unwind_request request = {
        .copy = &stacks->user,
        .stack_bytes = {stacks->stack_bytes, stacks->user.size},
        .time = header->time,
        .max_frames = decoder->max_frames,
        .steps = steps,
        .pid = header->pid,
        .tid = header->tid,
        .setups = &decoder->setups,
        .jit_entries = &decoder->jit_entries,
        .step_in_runtime = step_in_runtime,
        .runtimes = (void *)decoder->runtimes,
        .sections = &sections->by_tag[FIRST_RUNTIME_TAG],
        .needs = &stack->needs,
    };

    *stack = (struct stack){.frames = stack->frames,
                            .is_on_kernel_lock = stacks->is_on_kernel_lock,
                            .is_unsampled = stacks->is_unsampled};
    stack->frames.count = 0;
    TRY(decode_kernel(stacks, stack));
    if (stacks->user_kind != USER_STACK_NONE) {
        TRY(stack_decoder_address_space(decoder, header->pid, header->time, &request.space));
        TRY(decode_user(decoder, stacks->user_kind, &request));
    }
    FOR_EACH_RUNTIME (runtime, decoder->runtimes, merge)
        TRY(runtime->ops->merge(runtime->state, sections->by_tag[RUNTIME_TAG(runtime->id)],
                                decoder->max_frames, stack));
    TRY(stack_decoder_name_generated(decoder, header->pid, request.space,
                                     (struct time_span){header->time, header->time}, stack));
    return decoder->hides_tracer ? drop_tracer_frames(decoder->symbolizer, stacks->starts_with_probed, stack)
                                 : NULL;
}

struct error *stack_decoder_address_space(const struct stack_decoder *decoder, uint32_t pid, uint64_t time,
                                          const struct address_space **space)
{
    *space = NULL;
    return decoder->tracker ? tracker_find(decoder->tracker, pid, time, space) : NULL;
}

struct error *stack_decoder_name_generated(const struct stack_decoder *decoder, uint32_t pid,
                                           const struct address_space *space, struct time_span when,
                                           struct stack *stack)
{
    FOR_EACH_RUNTIME (runtime, decoder->runtimes, name_generated)
        TRY(runtime->ops->name_generated(runtime->state, pid, space, when, stack));
    return NULL;
}
