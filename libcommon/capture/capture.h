/* A tool's BPF object at work: loaded, aimed at its targets, and handing finished samples to a pipeline. */
#pragma once

#include "capture/channel.h"
#include "capture/loader.h"
#include "capture/sample_decoder.h"
#include "capture/target.h"

enum unwinding {
    UNWIND_AUTO,
    UNWIND_FRAME_POINTERS,
    UNWIND_BUILD_IDS_ONLY, /* the same, and no mappings are read */
};

struct stack_options {
    bool kernel;
    bool user;
    uint32_t runtimes; /* a bit for each that may be used */
    enum unwinding unwinding;
    uint32_t buckets;     /* of the stack map, for frame pointers */
    uint32_t count_slots; /* stacks that BPF can count at one time */
    uint32_t max_frames;
    uint32_t max_bytes;
    uint32_t outer_bytes; /* see struct stack_settings */
};

/* Which labels BPF has to read, or to tell its counts apart by. */
struct label_needs {
    bool application;
    bool thread_names; /* the runtimes' own; only with `application` */
    bool cgroup;
    bool tid;
    bool cpu;
};

struct capture_request {
    struct bpf_object_skeleton *skeleton; /* opened, and not yet loaded */
    struct capture_settings *settings;    /* in its read-only data */
    struct sample_type type;
    struct channel_needs channel;
    struct tool_decoder decoder; /* if its records have a tool section */
    struct waker_options wakers; /* if it sends those */
    uint64_t batching_time;      /* for watcher_relax(); or 0 */
    bool needs_mappings;         /* even with no user stacks */
    bool is_always_on;
    bool sink_keeps_stacks; /* past capture_reset(), which must then keep all names */
    bool holds_stacks;      /* BPF keeps refs on them for long, for capture_held_event() */
    bool hides_tracer;      /* kernel stacks start in the tracing machinery, which is to be left out */
    /* If the tool starts with a program that has no walkers: the one to load once a target needs them. */
    const struct bpf_program *successor;

    /* The session fills in the rest. */
    const struct loading *loading; /* that the skeleton was opened with */
    struct stack_options stacks;
    struct naming_options naming;
    struct label_needs labels;
    bool needs_times;
};

/* Starts a request for the opened skeleton `bpf`. */
#define CAPTURE_REQUEST(bpf) \
    ((struct capture_request){.skeleton = (bpf)->skeleton, .settings = &(bpf)->rodata->settings})

/* Lets a pointer to the skeleton `struct type` be declared AUTO(type). */
#define DEFINE_AUTO_SKELETON(type)                       \
    static inline void type##_release(struct type **bpf) \
    {                                                    \
        type##__destroy(*bpf);                           \
    }

struct capture;

/* Takes no events until capture_start(). Gives `pipeline` its symbolizer, and adds to its warnings. The first
 * three must outlive the result. */
struct error *capture_open(struct target *target, struct locator *locator, struct pipeline *pipeline,
                           const struct capture_request *request, struct capture **result);
void capture_free(struct capture *capture);
DEFINE_AUTO(capture)

void capture_start(struct capture *capture);

/* Returns a descriptor that becomes readable when capture_poll() should not wait for its next turn. */
int capture_fd(const struct capture *capture);

/* Hands over the samples that are waiting. Sets `due` to when it should be called next, if that is within a
 * tenth of a second. */
struct error *capture_poll(struct capture *capture, uint64_t *due);

/* Brings the pipeline's accounts up to date with BPF's counters. */
struct error *capture_read_counters(const struct capture *capture);

/* Before a report: hands over what BPF has counted, and gives frames the names that have come since. */
struct error *capture_flush(struct capture *capture);

/* Returns the event of a slot's ref, or the one that was saved under that owner; or NULL. */
const struct saved_event *capture_held_event(const struct capture *capture, uint64_t ref);

struct saved_events *capture_saved_events(struct capture *capture);

/* After one: forgets all names, and the modules that nothing needs any more. */
struct error *capture_reset(struct capture *capture);

/* From now on, drops samples undecoded. */
void capture_discard(struct capture *capture);

/* Takes no more events, and hands over the last. */
struct error *capture_stop(struct capture *capture);
