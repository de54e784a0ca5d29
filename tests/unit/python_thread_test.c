/* BPF's search for a thread's state, compiled natively, so that its reads of memory can be counted. */
#include "support.h"

#include "bpf/lib/settings.h"

static __u64 hints[4096][2];
static size_t reads;

static long read_memory(void *to, __u32 size, const void *address)
{
    reads++;
    memcpy(to, address, size);
    return 0;
}

#define arch_is_pthread(self, thread_pointer) ((self) == (thread_pointer))
#define bpf_probe_read_user read_memory
#define bpf_map_lookup_elem(map, key) ((void *)hints[*(key)])
#define bpf_loop(count, callback, context, flags)                          \
    for (__u32 turn_ = 0; turn_ < (count) && !(callback)(turn_, context);) \
    turn_++

#include "bpf/runtimes/python_thread.h"

enum {
    THREADS = 9000,
    NATIVE = THREADS, /* the number of one more, which has no state */
    KEY_WORD = 99,
    EVENT_INTERVAL = 500 * 1000,
};

static struct process {
    struct interpreter {
        const struct interpreter *next;
        const struct state *first;
    } interpreter;
    const struct interpreter *interpreters;
    struct state {
        const struct state *next;
        const void *thread_id;
        __u64 frame;
    } states[THREADS];
    const void *control_blocks[THREADS + 1][PYTHON_CONTROL_BLOCK_WORDS + 1];
    struct python_search search;
    __u64 now;
} process;

static void start_process(void)
{
    memset(hints, 0, sizeof(hints));
    memset(&process, 0, sizeof(process));
    process.interpreters = &process.interpreter;
    process.now = 1000ULL * PYTHON_SEARCH_CREDIT;
    for (size_t i = 0; i < THREADS; i++) {
        process.states[i] = (struct state){process.interpreter.first, process.control_blocks[i], i + 1};
        process.control_blocks[i][KEY_WORD] = process.interpreter.first = &process.states[i];
    }
    reads = 0;
}

static __u64 frame_of(__u32 thread)
{
    static struct trailer trailer;
    const struct python_offsets layout = {.interpreters = (uintptr_t)&process.interpreters,
                                          .minor = 13,
                                          .first_thread = offsetof(struct interpreter, first),
                                          .thread_id = offsetof(struct state, thread_id),
                                          .top_frame = offsetof(struct state, frame)};

    find_python_thread(
        &(struct python_walk){NULL, &trailer, &layout, (uintptr_t)process.control_blocks[thread]},
        &process.search, thread, process.now += EVENT_INTERVAL);
    return trailer.scratch.python.frame;
}

TEST(all_threads_are_found_in_a_few_reads_each_even_beside_one_that_has_no_state)
{
    start_process();
    for (__u32 i = 0; i < THREADS; i++) {
        assert_int_equal(frame_of(NATIVE), 0);
        assert_int_equal(frame_of(i), i + 1);
    }
    assert_in_range(reads, THREADS, 40 * THREADS);
}

TEST(a_thread_with_no_state_is_cheap_before_any_other_is_found)
{
    start_process();
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(frame_of(NATIVE), 0);
    assert_in_range(reads, THREADS, 20 * THREADS);
}

TEST(a_state_that_is_not_under_the_key_is_still_found)
{
    start_process();
    process.control_blocks[7][KEY_WORD] = NULL;
    process.control_blocks[8][KEY_WORD] = &process.states[9];
    assert_int_equal(frame_of(0), 1);
    assert_int_equal(frame_of(7), 8);
    assert_int_equal(frame_of(8), 9);
}

RUN_TESTS(T(all_threads_are_found_in_a_few_reads_each_even_beside_one_that_has_no_state),
          T(a_thread_with_no_state_is_cheap_before_any_other_is_found),
          T(a_state_that_is_not_under_the_key_is_still_found))
