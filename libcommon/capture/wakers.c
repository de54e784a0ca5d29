#include "capture/wakers.h"

#include <stdio.h>

#include "capture/interrupts.h"

#define NOT_SAMPLED "[not sampled]"
#define RECENT_WAITS 8
#define LEAST_SHARE 0.25 /* of a wait, that one of its waker's has to cover to be called its cause */

struct past_wait {
    struct time_span blocked; /* up to its wakeup */
    struct stack stack;
};

struct sleeper {
    uint32_t tid;
    struct stack_link *waker; /* of its latest wakeup; or NULL */
    struct time_span blocked; /* ends at that */
    uint64_t resumed;         /* 0 until it is known that the wakeup ended a wait */
    struct past_wait *recent; /* RECENT_WAITS of them, or NULL */
    struct past_wait *latest; /* of those */
};

static void link_free(struct stack_link *link)
{
    stack_drop_chain(&(struct stack){.chain = link});
}

static void sleeper_free(struct sleeper *sleeper)
{
    for (size_t i = 0; sleeper->recent && i < RECENT_WAITS; i++)
        stack_deinit(&sleeper->recent[i].stack);
    free(sleeper->recent);
    link_free(sleeper->waker);
    free(sleeper);
}

void wakers_deinit(struct wakers *wakers)
{
    MAP_FOR_EACH (slot, &wakers->by_owner)
        sleeper_free(slot->value);
    map_deinit(&wakers->by_owner);
    map_deinit(&wakers->by_tid);
    map_deinit(&wakers->roles);
    link_free(wakers->joined);
    label_set_deinit(&wakers->labels);
}

static struct sleeper *sleeper_for(struct wakers *wakers, uint64_t owner)
{
    struct sleeper *known = map_get(&wakers->by_owner, owner);
    AUTO_FREE struct sleeper *fresh = known ? NULL : calloc(1, sizeof(*fresh));

    return fresh && map_put(&wakers->by_owner, owner, fresh) ? TAKE(fresh) : known;
}

/* Copies `stack` without the kernel's frames, if those were taken only to be looked at. */
static bool copy_shown(const struct wakers *wakers, struct stack *copy, struct stack stack, size_t links)
{
    if (wakers->options.hides_kernel_stacks)
        stack = stack_without_kernel(stack);
    return stack_assign_links(copy, &stack, links);
}

/* Returns the part of `span` that a wait covers, from 0 to 1. */
static double share_of(const struct past_wait *wait, struct time_span span)
{
    const uint64_t from = MAX(wait->blocked.from, span.from), until = MIN(wait->blocked.until, span.until);

    return from < until ? (double)(until - from) / (double)(span.until - span.from) : 0;
}

/* Adds the waker's own wait that covers most of `blocked`. If none covers much, the waker was at work. */
static struct error *extend(const struct wakers *wakers, struct stack_link *link, struct time_span blocked)
{
    const struct sleeper *waker = link->waker.tid ? map_get(&wakers->by_tid, link->waker.tid) : NULL;
    const struct past_wait *best = NULL;

    for (size_t i = 0; waker && i < RECENT_WAITS; i++)
        if (share_of(&waker->recent[i], blocked) >= (best ? share_of(best, blocked) : LEAST_SHARE))
            best = &waker->recent[i];
    if (best)
        TRY_ALLOC((link->stack.chain = stack_link_new((struct waker){0})) &&
                  stack_assign_links(&link->stack.chain->stack, &best->stack, MOST_LINKS));
    return NULL;
}

/* The chain is added at once, since the waker may be about to exit. */
static struct error *set_waker(const struct wakers *wakers, struct sleeper *sleeper, struct waker waker,
                               const struct stack *stack, const struct event_record *record)
{
    link_free(sleeper->waker);
    sleeper->blocked = (struct time_span){record->weight.min, record->header.time};
    sleeper->resumed = 0;
    TRY_ALLOC((sleeper->waker = stack_link_new(waker)) &&
              copy_shown(wakers, &sleeper->waker->stack, *stack, 0));
    return extend(wakers, sleeper->waker, sleeper->blocked);
}

static struct waker task_in(const struct event_header *header)
{
    return (struct waker){header->thread_name, header->pid, header->tid};
}

struct error *wakers_add_waker(struct wakers *wakers, struct symbolizer *symbolizer,
                               const struct event_record *record, struct stack *stack)
{
    struct sleeper *sleeper = sleeper_for(wakers, record->owner);
    const char *interrupt;

    TRY_ALLOC(sleeper);
    /* Nothing then tells the task from an interrupt. */
    if (!stack->kernel_count)
        return NULL;
    TRY(find_interrupt(symbolizer, &wakers->roles, record->type, stack, &interrupt));
    return set_waker(wakers, sleeper,
                     interrupt ? (struct waker){.name = interrupt} : task_in(&record->header), stack, record);
}

struct error *wakers_add_woken(struct wakers *wakers, const struct event_record *record)
{
    static const struct named_frame mark = {
        .frame.kind = FRAME_NAMED, .is_named = true, .physical.name = NOT_SAMPLED};
    const struct event_header *header = &record->header;
    struct sleeper *sleeper = sleeper_for(wakers, record->owner);

    TRY_ALLOC(sleeper);
    if (!sleeper->waker || sleeper->blocked.until != header->time) {
        struct frame frame = {.kind = FRAME_NAMED, .offset = (uintptr_t)&mark};
        const bool is_task = header->thread_name[0];

        TRY(set_waker(wakers, sleeper, is_task ? task_in(header) : (struct waker){.name = NOT_SAMPLED},
                      &(struct stack){.frames = {.items = &frame, .count = is_task}}, record));
    }
    sleeper->resumed = record->weight.until;
    return NULL;
}

/* Returns the largest share that a wait can still have in any other, which will end after `now`. */
static double worth_of(const struct past_wait *wait, uint64_t now)
{
    return share_of(wait, (struct time_span){wait->blocked.from, now});
}

static void forget_tid(struct wakers *wakers, const struct sleeper *sleeper)
{
    if (map_get(&wakers->by_tid, sleeper->tid) == sleeper)
        map_remove(&wakers->by_tid, sleeper->tid);
}

/* Whether a thread has gone straight back to the wait that a time-out had ended. */
static bool goes_on(const struct past_wait *past, const struct stack *stack, uint64_t from)
{
    const size_t count = stack->frames.count - stack->kernel_count;

    return past->stack.chain && !strcmp(past->stack.chain->waker.name, TIMER_WAKER) &&
           from - past->blocked.until < past->blocked.until - past->blocked.from && count &&
           count == past->stack.frames.count - past->stack.kernel_count &&
           !memcmp(stack->frames.items + stack->kernel_count,
                   past->stack.frames.items + past->stack.kernel_count, count * sizeof(struct frame));
}

static struct past_wait *least_useful(const struct sleeper *sleeper)
{
    const uint64_t now = sleeper->blocked.until;
    struct past_wait *least = sleeper->recent;

    for (size_t i = 1; i < RECENT_WAITS; i++)
        if (worth_of(&sleeper->recent[i], now) < worth_of(least, now))
            least = &sleeper->recent[i];
    return least;
}

static struct error *remember(struct wakers *wakers, struct sleeper *sleeper, const struct sample *sample)
{
    forget_tid(wakers, sleeper);
    sleeper->tid = sample->labels.header->tid;
    sleeper->recent = sleeper->recent ?: calloc(RECENT_WAITS, sizeof(*sleeper->recent));
    TRY_ALLOC(sleeper->recent && map_put(&wakers->by_tid, sleeper->tid, sleeper));

    if (sleeper->latest && goes_on(sleeper->latest, sample->stack, sleeper->blocked.from)) {
        sleeper->latest->blocked.until = sleeper->blocked.until;
    } else {
        sleeper->latest = least_useful(sleeper);
        sleeper->latest->blocked = sleeper->blocked;
    }
    TRY_ALLOC(
        copy_shown(wakers, &sleeper->latest->stack, *sample->stack, 2 * (size_t)wakers->options.hops - 1));
    return NULL;
}

/* A program's own label with the key prevails. */
static void add_label(struct label_set *labels, const char *key, const char *value)
{
    if (!label_set_find(labels, key))
        label_set_add_builtin(labels, key, bytes_of_string(value));
}

static void add_labels(struct label_set *labels, struct waker waker)
{
    char pid[12], tid[12];

    snprintf(pid, sizeof(pid), "%u", waker.pid);
    snprintf(tid, sizeof(tid), "%u", waker.tid);
    add_label(labels, "waker", waker.name);
    if (waker.pid) {
        add_label(labels, "waker_pid", pid);
        add_label(labels, "waker_tid", tid);
    }
}

struct error *wakers_join(struct wakers *wakers, uint64_t owner, struct sample *sample)
{
    struct sleeper *sleeper = map_get(&wakers->by_owner, owner);

    if (!sleeper || !sleeper->waker || !sleeper->resumed || !sample->stack ||
        sleeper->resumed != sample->weight.until)
        return NULL;
    link_free(wakers->joined);
    wakers->joined = TAKE(sleeper->waker);
    wakers->stack = *sample->stack;
    wakers->stack.chain = wakers->joined;
    wakers->stack.needs.frames = MAX(wakers->stack.needs.frames, wakers->joined->stack.needs.frames);
    wakers->stack.needs.bytes = MAX(wakers->stack.needs.bytes, wakers->joined->stack.needs.bytes);
    sample->stack = &wakers->stack;
    label_set_assign(&wakers->labels, sample->labels.set);
    add_labels(&wakers->labels, wakers->joined->waker);
    TRY_ALLOC(!wakers->labels.pairs.failed);
    sample->labels.set = &wakers->labels;
    return wakers->options.hops ? remember(wakers, sleeper, sample) : NULL;
}

void wakers_forget(struct wakers *wakers, uint64_t owner)
{
    struct sleeper *sleeper = map_remove(&wakers->by_owner, owner);

    if (sleeper) {
        forget_tid(wakers, sleeper);
        sleeper_free(sleeper);
    }
}

void wakers_visit(const struct wakers *wakers, struct frame_visitor visitor)
{
    MAP_FOR_EACH (slot, &wakers->by_owner) {
        const struct sleeper *sleeper = slot->value;

        saved_stack_visit(&(struct stack){.chain = sleeper->waker}, visitor);
        for (size_t i = 0; sleeper->recent && i < RECENT_WAITS; i++)
            saved_stack_visit(&sleeper->recent[i].stack, visitor);
    }
}
