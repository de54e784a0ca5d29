/* Stands before another sink. Keeps the pieces of calls, and works out the parts of each that is slow. */
#pragma once

#include "sample/call_pieces.h"
#include "session/timing.h"

/* Set the first two members, and leave the rest zero. It must not move. */
struct inside {
    const struct timing *timing;
    bool passes_parts;       /* to the other sink, each as a sample, in place of the call */
    struct call_parts parts; /* of the call in hand */
    struct call_pieces pieces;
    struct tool_decoder decoder; /* the timing's */
};

void inside_deinit(struct inside *inside);

/* In place of session_load(). */
struct error *inside_load(struct inside *inside, struct session *session, struct capture_request request,
                          sink_opener *open_sink, struct sink **opened);
