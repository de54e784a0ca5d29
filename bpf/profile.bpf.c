/* Samples, each with a copy of the user stack or, for --unwind fp, with the frame-pointer chain. */
#include "bpf/sampling.h"
