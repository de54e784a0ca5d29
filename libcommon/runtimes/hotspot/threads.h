/*
 * The names of a JVM's threads, from their java.lang.Thread objects.
 *
 * A name is read after the event, so it counts only if it was the same before and the kernel has seen no
 * renaming since, or if the kernel had all of it at the time. A thread that names itself gives the kernel the
 * first 15 bytes.
 */
#pragma once

#include "base/map.h"
#include "bpf/abi/records.h"
#include "runtimes/hotspot/vm_structs.h"

/* All zeros is an empty set. */
struct java_threads {
    struct map by_tid;     /* in the process's own pid namespace */
    struct map inner_tids; /* those, by ours */
    uint64_t list_state;   /* changes with the VM's list of threads */
    uint64_t listed_at, checked_at;
    /* Where Java's objects have their fields; 0 until known. */
    uint64_t thread_name, thread_address, string_value, string_coder;
};

void java_threads_deinit(struct java_threads *threads);

/* Reads the names of new threads, and forgets those that have long ended. */
struct error *java_threads_update(struct java_threads *threads, struct vm_structs *vm);

/* `proc` is a descriptor for /proc. */
void java_threads_note_renaming(struct java_threads *threads, int proc, uint32_t tid, uint64_t time);

/* Any thread may have been renamed before `until`, unheard of. */
void java_threads_note_loss(struct java_threads *threads, uint64_t until);

/* Appends the name that the event's thread had then, if that is certain. */
struct error *java_threads_name(struct java_threads *threads, struct vm_structs *vm, int proc,
                                const struct event_header *event, struct text *name);
