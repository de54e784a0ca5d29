/* The section of an interpreter that keeps its frames off the native stack. */
#pragma once

#include "bpf/abi/sections.h"

enum {
    MAX_FRAME_TEXT = 256, /* bytes of a name, or of the end of a path */

    /* It goes from the innermost frame out. A name, class or file holds until the next, and is empty if there
     * is none or it could not be read. CHUNK_MORE ends a section that lacks outer frames. */
    CHUNK_FRAME_NAME = FIRST_RUNTIME_CHUNK,
    CHUNK_FRAME_CLASS,
    CHUNK_FRAME_FILE,
    CHUNK_FRAME,          /* holds its line, or 0 */
    CHUNK_EVALUATOR_CALL, /* the frames up to here ran in one call of the evaluation loop */
    FIRST_INTERPRETER_CHUNK,
};
