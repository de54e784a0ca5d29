/* Samples, each with the frame-pointer chain as build ids and offsets. No code to copy a stack is built
 * in. */
#define ONLY_FRAME_CHAINS
#include "bpf/lib/sampling.h"
