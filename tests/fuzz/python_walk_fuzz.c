/*
 * BPF's walk through a Python process's objects, compiled natively. The input is that process's memory, from
 * address 0. It starts with the layout of the objects, which a program of Python 3.13 or later dictates too.
 */
#include "targets.h"

#include "bpf/lib/settings.h"
#include "labels/trailer.h"

static struct bytes memory;
static __u64 remembered_thread[2];
static const struct capture_settings native_settings = {.stack.max_frames = 1024, .trailer.lines = true};

static long read_memory(void *to, __u32 size, const void *address)
{
    struct reader reader = reader_at(memory, (uintptr_t)address);

    reader_copy(&reader, to, size);
    return reader.failed;
}

#define settings native_settings
#define arch_is_pthread(self, thread_pointer) ((self) == (thread_pointer))
#define bpf_probe_read_user read_memory
#define bpf_map_lookup_elem(map, key) ((void)(key), (void *)remembered_thread)
#define bpf_ktime_get_ns() 0
#define bpf_loop(count, callback, context, flags)                          \
    for (__u32 turn_ = 0; turn_ < (count) && !(callback)(turn_, context);) \
    turn_++

#include "bpf/runtimes/python.h"

enum {
    THREAD_POINTER = 0x77,
    TID = 5,
};

static struct trailer trailer;

static struct process_info begin(struct bytes input)
{
    struct process_info layout = {0};

    memory = input;
    read_memory(&layout.runtimes.python, sizeof(layout.runtimes.python), NULL);
    memset(remembered_thread, 0, sizeof(remembered_thread));
    clear_trailer(&trailer);
    return layout;
}

bool fuzz_python_name(struct bytes input)
{
    struct process_info layout = begin(input);
    SCOPED(label_set) struct label_set set = {0};

    add_python_thread_name(&(struct python_walk){NULL, &trailer, &layout.runtimes.python, THREAD_POINTER},
                           &layout.cache.python, TID);
    REQUIRE(trailer.size <= sizeof(struct chunk) + MAX_CHUNK_SIZE);
    trailer_decode((struct bytes){trailer.bytes, trailer.size}, false, NULL, &set);

    const char *name = label_set_find(&set, RUNTIME_THREAD_KEY);
    REQUIRE(!name || strlen(name) <= MAX_THREAD_NAME);
    return name;
}

bool fuzz_python_walk(struct bytes input)
{
    struct process_info layout = begin(input);

    add_python_frames(NULL, &trailer, &layout, &(struct event_header){.tid = TID}, THREAD_POINTER);

    /* The labels need the rest. */
    REQUIRE(trailer.size <= RUNTIME_CAPACITY + 2 * MAX_FRAME_TEXT + 16 * sizeof(struct chunk));

    struct reader chunks = reader_at((struct bytes){trailer.bytes, trailer.size}, 0);
    while (reader_left(&chunks)) {
        struct chunk chunk;

        reader_copy(&chunks, &chunk, sizeof(chunk));
        reader_take(&chunks, (chunk.size + 7) / 8 * sizeof(__u64));
        REQUIRE(!chunks.failed && chunk.size <= MAX_FRAME_TEXT);
    }
    return fuzz_python((struct bytes){trailer.bytes, trailer.size});
}
