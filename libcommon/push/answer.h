/* What a server's answer means for the request, by the OTLP specification. The stores' own APIs fit it too.
 */
#pragma once

#include "push/endpoint.h"

enum verdict {
    VERDICT_ACCEPTED, /* perhaps in part */
    VERDICT_RETRY,
    VERDICT_REFUSED,
};

struct answer {
    enum verdict verdict;
    uint64_t rejected_profiles; /* of an accepted request */
    struct text reason;         /* for the user, and safe to print; empty if all is well */
};

struct answer answer_judge(const struct endpoint *endpoint, const struct http_response *response);
void answer_deinit(struct answer *answer);
