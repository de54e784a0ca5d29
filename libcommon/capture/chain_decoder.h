/* The user-space half of bpf/lib/frame_chain.h: frames from the kernel's walk by frame pointer. */
#pragma once

#include <bpf/libbpf.h>

#include "process/module_cache.h"
#include "unwind/unwinder.h"

/* Before `bpf` is loaded: gives the stack maps at least so many buckets. */
struct error *chain_decoder_configure(struct bpf_object *bpf, uint32_t buckets);

struct chain_decoder;

/* The decoder must outlive the frames that it gives. */
struct error *chain_decoder_new(const struct bpf_object *bpf, struct chain_decoder **result);
void chain_decoder_free(struct chain_decoder *decoder);

/* Asks `listener` to evict each module that no frame has used since the last call, and frees those
 * evicted. */
struct error *chain_decoder_purge(struct chain_decoder *decoder, const struct module_listener *listener);

/* Appends the user frames to `stack`, and sets how they end. The request's bytes are as much of a frame_chain
 * as was sent. With no address space, there are only the build ids to go by. */
struct error *chain_decoder_decode(struct chain_decoder *decoder, struct unwind_cache *cache,
                                   const struct unwind_request *request, struct stack *stack);
