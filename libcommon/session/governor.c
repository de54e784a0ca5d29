#include "session/governor.h"

#include "base/clock.h"

#define CHECK_INTERVAL (500 * MILLISECOND)

/* The limit is on the mean over about this long, since a report or a new program's symbols come in a burst.
 */
#define HORIZON (10 * SECOND)

#define HEADROOM 0.8     /* the share of the limit that is aimed at */
#define DEEPEST_DEBT 0.5 /* as a share of what the horizon allows */
#define WIDEST_STRIDE 64

struct governor governor_for(double percent, const struct sampling *sampling, uint32_t *stride)
{
    return (struct governor){.limit = percent / 100,
                             .stride = stride,
                             .frequency = sampling->period ? 0 : sampling->frequency,
                             .exact_stride = 1};
}

static void adjust(struct governor *governor, double used, double elapsed, struct text *warnings)
{
    const double allowance = governor->limit * HORIZON, floor = -DEEPEST_DEBT * allowance;
    const double balance = governor->balance + governor->limit * elapsed - used;

    if (balance < floor && *governor->stride == WIDEST_STRIDE && used > governor->limit * elapsed &&
        !governor->has_warned) {
        text_printf(warnings,
                    "even at 1/%d of the rate, the tool takes more than --max-cpu %g; raise that, lower the "
                    "rate, or narrow the target\n",
                    WIDEST_STRIDE, 100 * governor->limit);
        governor->has_warned = true;
    }
    governor->balance = MIN(MAX(balance, floor), allowance);

    /* A debt is paid off by aiming lower, and savings pay for a burst. */
    const double aim = HEADROOM * governor->limit * (1 + MIN(governor->balance, 0) / allowance);
    const double excess = used / elapsed / aim;
    if (excess > 1 && governor->balance >= 0)
        return;

    const double stride = governor->exact_stride * MAX(excess, 0.5);
    governor->exact_stride = MIN(MAX(stride, 1), WIDEST_STRIDE);
    *governor->stride = (uint32_t)(governor->exact_stride * 2 + 1) / 2;
    governor->widest_stride = MAX(governor->widest_stride, *governor->stride);
}

void governor_poll(struct governor *governor, uint64_t now, struct text *warnings)
{
    if (governor->limit == 0 || now - governor->checked_at < CHECK_INTERVAL)
        return;

    const uint64_t cpu_time = clock_read(CLOCK_PROCESS_CPUTIME_ID);

    if (governor->checked_at)
        adjust(governor, (double)(cpu_time - governor->cpu_time), (double)(now - governor->checked_at),
               warnings);
    governor->checked_at = now;
    governor->cpu_time = cpu_time;
}

double governor_rate(const struct governor *governor)
{
    return governor->frequency ? (double)governor->frequency / MAX(*governor->stride, 1) : 0;
}

void governor_describe(const struct governor *governor, struct text *line)
{
    if (governor->widest_stride > 1)
        text_printf(line, "; --max-cpu lowered the rate as far as 1/%u, with samples weighted to match",
                    governor->widest_stride);
}
