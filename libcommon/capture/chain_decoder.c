#include "capture/chain_decoder.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/hash.h"
#include "base/map.h"
#include "bpf/abi/records.h"

/* The kernel takes an address that is not mapped for part of the next mapping up, at a "negative" offset. */
#define LARGEST_FILE_OFFSET (UINT64_C(1) << 40)

/* A file known only by the build id in the kernel's stack map. */
struct build_id_module {
    struct module module;
    struct build_id_text name;
    bool is_used; /* since the last purge */
};

struct chain_decoder {
    int stack_map;
    struct map files; /* by a hash of their build id and bias */
};

struct error *chain_decoder_configure(struct bpf_object *bpf, uint32_t buckets)
{
    static const char *const maps[] = {"build_id_stacks", "address_stacks", "bucket_owners"};
    uint32_t entries = 1;

    while (entries < buckets)
        entries *= 2;
    for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
        if (bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, maps[i]), entries))
            return error_errno(errno, "cannot size the stack maps");
    return NULL;
}

struct error *chain_decoder_new(const struct bpf_object *bpf, struct chain_decoder **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct chain_decoder){.stack_map = bpf_object__find_map_fd_by_name(bpf, "build_id_stacks")};
    return NULL;
}

void chain_decoder_free(struct chain_decoder *decoder)
{
    if (!decoder)
        return;
    map_deinit_with_values(&decoder->files);
    free(decoder);
}

struct error *chain_decoder_purge(struct chain_decoder *decoder, const struct module_listener *listener)
{
    AUTO_VECTOR VECTOR(uint64_t) unused = { 0 };

    MAP_FOR_EACH (slot, &decoder->files) {
        struct build_id_module *file = slot->value;
        bool may_free = false;

        if (!file->is_used)
            TRY(listener->evict(listener->context, &file->module, &may_free));
        TRY_ALLOC(!may_free || VECTOR_PUSH(&unused, slot->key));
        file->is_used = false;
    }
    VECTOR_FOR_EACH (key, &unused)
        free(map_remove(&decoder->files, *key));
    return NULL;
}

static struct error *module_with_id(struct chain_decoder *decoder, const uint8_t *padded_id,
                                    uint64_t code_bias, const struct module **result)
{
    const uint64_t key = hash_bytes(padded_id, BUILD_ID_MAX_SIZE) ^ hash_word(code_bias);
    struct build_id_module *file = map_get(&decoder->files, key);

    if (!file) {
        AUTO_FREE struct build_id_module *fresh = malloc(sizeof(*fresh));
        const struct build_id id = build_id_from_padded(padded_id);

        TRY_ALLOC(fresh && map_put(&decoder->files, key, fresh));
        file = TAKE(fresh);
        file->name = build_id_format(&id);
        file->module = (struct module){
            .path = "", .name = file->name.hex, .build_id = id, .root = -1, .code_bias = code_bias};
    }
    file->is_used = true;
    *result = &file->module;
    return NULL;
}

/* Our own mappings come first, where we have them: they tell apart two files that share a build id. */
static struct error *decode_frame(struct chain_decoder *decoder, const struct unwind_request *request,
                                  const struct frame_chain *chain, size_t depth, struct frame *frame)
{
    const struct bpf_stack_build_id *kernels = &chain->frames[depth];
    const uint64_t address = chain->addresses[depth];

    if (address_space_locate(request->space, address, depth > 0, request->time, frame) ||
        kernels->status != BPF_STACK_BUILD_ID_VALID || kernels->offset > LARGEST_FILE_OFFSET)
        return NULL;
    frame->kind = FRAME_FILE;
    frame->offset = kernels->offset;
    return module_with_id(decoder, kernels->build_id, module_code_bias(address, kernels->offset),
                          &frame->module);
}

/*
 * In code without frame pointers the walk follows whatever is in the register, and can read the program's
 * data, which is not to be shown. Returns how many frames precede any.
 */
static size_t count_before_data(const struct frame *frames, size_t count,
                                const struct unwind_request *request)
{
    for (size_t depth = 1; depth < count; depth++)
        if (frames[depth].kind == FRAME_UNKNOWN && (request->space || frames[depth].offset == NOT_AN_ADDRESS))
            return depth;
    return count;
}

/* Whether the frame pointer register is still the caller's. `registers` are known for the innermost frame
 * only. */
static bool lacks_record(const struct rule *rule, const struct registers *registers)
{
    const struct formula *saved = rule_restore(rule, REGISTER_FP);

    if (rule->is_signal || !saved)
        return !rule->is_root;
    return registers && rule->cfa.base == REGISTER_SP && saved->base == BASE_CFA && saved->load &&
           registers->value[REGISTER_SP] + (uint64_t)rule->cfa.offset + (uint64_t)saved->offset !=
               registers->value[REGISTER_FP];
}

/* The walk skips the caller of a function that has made no frame record. Its unwind data tells. */
static bool skips_caller(struct unwind_cache *cache, const struct frame *frames, size_t first, size_t count,
                         const struct unwind_request *request)
{
    for (size_t depth = first; depth + 1 < count; depth++) {
        const struct site *site = unwind_cache_site(cache, &frames[depth]);

        if (site->rule && !site->is_inferred &&
            lacks_record(site->rule, depth ? NULL : &request->copy->registers))
            return true;
    }
    return false;
}

/* The byte before a signal's trampoline, or before the function that makecontext() returns to, is unrelated
 * code. */
static void find_synthetic_frames(struct frame *frames, size_t count, struct unwind_cache *cache)
{
    for (struct frame *frame = frames; frame < frames + count; frame++)
        if (frame->after_call && unwind_cache_site(cache, frame)->is_synthetic)
            frame->after_call = false;
}

static void insert_caller(struct frame_chain *chain)
{
    memmove(&chain->addresses[2], &chain->addresses[1], (MAX_CHAIN_FRAMES - 2) * sizeof(chain->addresses[0]));
    memmove(&chain->frames[2], &chain->frames[1], (MAX_CHAIN_FRAMES - 2) * sizeof(chain->frames[0]));
    chain->addresses[1] = chain->missed_caller;
    chain->frames[1] = (struct bpf_stack_build_id){.status = BPF_STACK_BUILD_ID_IP};
    chain->count++;
}

struct error *chain_decoder_decode(struct chain_decoder *decoder, struct unwind_cache *cache,
                                   const struct unwind_request *request, struct stack *stack)
{
    struct frames *frames = &stack->frames;
    struct frame_chain chain = {0};

    memcpy(&chain, request->stack_bytes.data, MIN(request->stack_bytes.size, sizeof(chain)));
    if (chain.stack_id >= 0 && bpf_map_lookup_elem(decoder->stack_map, &chain.stack_id, chain.frames))
        return error_errno(errno, "cannot read the stack map");

    if (chain.missed_caller)
        insert_caller(&chain);

    size_t count = MIN(chain.count, MIN(MAX_CHAIN_FRAMES, request->max_frames));
    const bool was_cut = count == MAX_CHAIN_FRAMES || count < chain.count;
    TRY_ALLOC(VECTOR_RESERVE(frames, frames->count + count));
    for (size_t depth = 0; depth < count; depth++)
        TRY(decode_frame(decoder, request, &chain, depth, &frames->items[frames->count + depth]));

    struct frame *walked = &frames->items[frames->count];
    const size_t shown = count_before_data(walked, count, request);
    bool hides_code = false;

    for (size_t depth = shown; depth < count; depth++)
        hides_code |= walked[depth].kind != FRAME_UNKNOWN;
    /* One step to an unknown place is likelier to be chance than a caller. */
    count = shown == 2 && walked[1].kind == FRAME_UNKNOWN ? 1 : shown;
    frames->count += count;
    find_synthetic_frames(walked, count, cache);
    if (count > 1)
        walked[count - 1].call_is_guessed = true; /* no further step has borne it out */

    const bool has_gap = count < 2 || hides_code || chain.has_gap ||
                         skips_caller(cache, walked, chain.is_at_entry, count, request);
    stack->user_end = was_cut ? STACK_CHAIN_LIMIT : has_gap ? STACK_NO_FRAME_POINTERS : STACK_WHOLE;
    if (was_cut && request->max_frames < MAX_CHAIN_FRAMES) {
        stack->user_end = STACK_DEPTH_LIMIT;
        stack->needs.frames = chain.count;
    }
    return NULL;
}
