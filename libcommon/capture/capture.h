/* A tool's BPF object at work: loaded, aimed at its targets,
 * and giving records whose stacks can be decoded. */
#pragma once

#include "capture/channel.h"
#include "capture/loader.h"
#include "capture/target.h"
#include "labels/label_set.h"
#include "process/address_space.h"
#include "symbols/symbolizer.h"
#include "unwind/stack.h"
#include "unwind/walk_rule.h"

enum unwinding {
    UNWIND_AUTO,
    UNWIND_FRAME_POINTERS,
    UNWIND_BUILD_IDS_ONLY, /* the same, and no mappings are read */
};

struct stack_options {
    bool kernel;
    bool user;
    bool python;
    enum unwinding unwinding;
    uint32_t buckets; /* of the stack map, for frame pointers */
    uint32_t max_frames;
    uint32_t max_bytes;
};

/* Which labels BPF has to read. */
struct label_needs {
    bool application;
    bool cgroup;
};

struct capture_request {
    struct bpf_object_skeleton *skeleton; /* opened, and not yet loaded */
    const struct loading *loading;        /* that it was opened with */
    struct capture_settings *settings;    /* in its read-only data */
    struct channel_needs channel;
    bool needs_mappings; /* even with no user stacks */
    bool hides_tracer;   /* kernel stacks start in the tracing machinery, which is to be left out */
    struct stack_options stacks;
    struct naming_options naming;
    struct label_needs labels;
    record_handler *handler;
    /* May be NULL. Called after each batch of records,
     * while the mappings of the last moments are still known. */
    struct error *(*after_batch)(void *context, bool is_last);
    void *context;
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

/* Takes no events until capture_start(). `target` and `locator` must outlive the result. */
struct error *capture_open(const struct capture_request *request, struct target *target,
                           struct locator *locator, struct capture **result);
void capture_free(struct capture *capture);
DEFINE_AUTO(capture)

void capture_start(struct capture *capture);

/* Returns a descriptor that becomes readable when capture_poll() should not wait for its next turn. */
int capture_fd(const struct capture *capture);

/* Hands waiting records to the handler. Sets `busy` if there is more to do at once. */
struct error *capture_poll(struct capture *capture, bool *busy);

/* Gives a decoded stack's JIT frames the names that they had all through that time, or none. */
struct error *capture_name_generated(struct capture *capture, uint32_t pid, uint64_t from, uint64_t until,
                                     struct stack *stack);

/* Before a report: gives JIT frames the names that their maps have gained. */
struct error *capture_name_late(struct capture *capture);

/* Between reports: forgets all names, and the modules that are gone,
 * unless module_cache_mark() has just kept them. */
struct error *capture_reset(struct capture *capture);

/* Takes no more events, and hands over the last records. */
struct error *capture_stop(struct capture *capture);

/* For the handler: takes the trailer off the end of `record`, which starts with a header. The result is valid
 * until the next call. */
struct error *capture_labels(struct capture *capture, struct bytes *record, const struct label_set **labels);

/* Returns the warnings that have come up since they were last cleared, one a line. */
struct text *capture_warnings(struct capture *capture);

/* For the handler: `rest` is what follows the record, and `steps` is as for unwind(). The result is valid
 * until the next call. */
struct error *capture_decode(struct capture *capture, const struct stack_record *record, struct bytes rest,
                             struct walk_rules *steps, const struct stack **stack);

/* For the handler: finds the address space that an event happened in; NULL if that is not known. */
struct error *capture_address_space(struct capture *capture, uint32_t pid, uint64_t time,
                                    const struct address_space **space);

struct error *capture_counters(const struct capture *capture, uint64_t counters[COUNTER_COUNT]);

uint64_t capture_mapping_overflows(const struct capture *capture);

/* Returns the symbolizer for the decoded frames, which the capture owns. */
struct symbolizer *capture_symbolizer(const struct capture *capture);
