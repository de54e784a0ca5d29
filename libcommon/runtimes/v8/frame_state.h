/* Tells from V8's machine code whether the frame at the frame pointer is that code's own, or its caller's. */
#pragma once

#include "unwind/code_walk.h"

/* All zeros is none. */
struct frame_state {
    enum frame_state_kind {
        OWNS_FRAME = 1,
        /* The rest have no frame, and say where the return address is. */
        RETURN_ON_STACK,    /* `where` bytes above the stack pointer */
        RETURN_IN_REGISTER, /* number `where`, while arguments are moved */
        RETURN_UNKNOWN,
    } kind;
    uint32_t where;
};

/* Returns none if the code cannot be read. Only a stub may end in a computed jump. In other code that is a
 * switch. */
struct frame_state v8_frame_state(struct decoder *decoder, struct code code, uint64_t address, bool is_stub);
