#include "probe/types/suggest.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST = sizeof(((struct suggestion *)0)->best) - 1
};

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][LONGEST + 1];

    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            const bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
    if (!suggestion)
        return;

    const size_t wanted_length = strlen(suggestion->wanted), length = strlen(name);
    const size_t tolerance = MIN(wanted_length / 3 + 1, 3),
                 gap = MAX(length, wanted_length) - MIN(length, wanted_length);

    if (length > LONGEST || wanted_length > LONGEST || !strcmp(name, suggestion->wanted))
        return;

    size_t distance =
        gap <= tolerance ? edit_distance(suggestion->wanted, wanted_length, name, length) : SIZE_MAX;
    if (distance > tolerance || distance >= wanted_length) {
        /* Second best is a longer name that holds it: kfree_skb_reason, main.serve, tcp_ack.isra.0. */
        if (wanted_length < 3 || !strstr(name, suggestion->wanted))
            return;
        distance = tolerance + gap;
    }
    if (!suggestion->best[0] || distance < suggestion->distance) {
        memcpy(suggestion->best, name, length + 1);
        suggestion->distance = distance;
    }
}

struct error *suggestion_advise(const struct suggestion *suggestion, struct error *error,
                                const char *otherwise)
{
    if (suggestion->best[0])
        return error_advise(error, "did you mean %s?", suggestion->best);
    return otherwise ? error_advise(error, "%s", otherwise) : error;
}
