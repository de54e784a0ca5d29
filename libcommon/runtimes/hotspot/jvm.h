/*
 * What is known of one running JVM: its code cache, and its methods.
 *
 * Both are read from the process after the event, by when their memory may have been freed and reused. So a
 * blob is compared with the process again after each event, and a method after each unloading of classes.
 * What is first read after an unloading does not serve the events before it.
 */
#pragma once

#include "runtimes/frame_names.h"
#include "runtimes/hotspot/vm_structs.h"
#include "runtimes/runtime.h"

#define STACK_JAVA_FRAME RUNTIME_END(RUNTIME_HOTSPOT, 0)
#define STACK_FROZEN_FRAMES RUNTIME_END(RUNTIME_HOTSPOT, 1)

/* Past this many bytes, what is known of a JVM is forgotten between two frames. */
#define MAX_CACHE_SIZE ((size_t)24 << 20)
#define MAP_ENTRY_SIZE (2 * sizeof(struct map_slot))

enum blob_kind {
    BLOB_NMETHOD,
    BLOB_INTERPRETER,
    BLOB_ADAPTER, /* passes a call on, and makes no frame */
    BLOB_STUB,
};

struct pc_desc {
    uint32_t pc_offset; /* from `code` */
    uint32_t scope;     /* from `scopes` */
};

/* A CodeBlob. Addresses are the process's. */
struct blob {
    enum blob_kind kind;
    char name[48];
    uint64_t start, end;
    uint64_t code;
    uint64_t frame_size; /* in bytes, with the return address; or 0 */
    uint64_t identity;   /* differs from that of another blob in its place */
    uint64_t valid_from; /* earlier events may have been in another */
    uint64_t read_at, checked_at;

    /* The rest is for an nmethod. */
    uint64_t method;
    uint64_t verified_entry;
    uint64_t stubs;
    uint64_t deopt_handlers[2];
    uint64_t original_pc_offset; /* in a deoptimized frame */
    uint64_t scopes;
    uint64_t metadata;
    VECTOR(struct pc_desc) pc_descs;
    struct map frames; /* named ones, by scope */
};

/* The parts of the interpreter that differ in what is on the stack. */
enum codelet_kind {
    CODELET_OTHER,
    CODELET_METHOD_ENTRY,
    CODELET_RETURN_ENTRY, /* where a method that it has called returns to */
};

struct method {
    uint64_t identity;  /* differs from that of another in its place, within an epoch */
    uint64_t bytecodes; /* their address */
    uint64_t bytecode_size;
    uint64_t valid_from;  /* earlier events may have been in another */
    uint64_t valid_until; /* for later ones it is read again */
    uint64_t checked_at;
    uint64_t epoch;  /* at that time */
    size_t size;     /* in the cache */
    bool may_yet_go; /* in the unloading that began that epoch */
    bool has_lines;
    const char *descriptor; /* as in "(I)V"; it and `file` follow `name` */
    const char *file;       /* "" unless lines are wanted */
    char name[];
};

struct code_heap {
    uint64_t start, end;
    uint64_t segment_map;
    uint32_t segment_shift;
};

struct codelet {
    uint64_t start, end;
    enum codelet_kind kind;
};

struct jvm {
    struct vm_structs vm;
    const struct runtime_context *context;
    struct frame_names *names;
    uint64_t time; /* of the event in hand */

    bool is_out_of_memory;
    bool has_met_lost_code; /* an address whose code has gone, or may be newer than the event */
    bool has_frozen_frames; /* the stack in hand lacks some of a virtual thread's */

    uint64_t unloadings_address; /* of the VM's count of unloaded classes; 0 if it keeps none */
    uint64_t unloadings;         /* that count; or else the next */
    uint64_t collections, collections_since;
    uint64_t unloadings_checked_at;
    bool has_read_more;   /* since then */
    uint64_t epoch;       /* grows when classes are unloaded; by 2 if that may have happened twice */
    uint64_t epoch_start; /* when that was seen */

    size_t cache_size; /* about how many bytes the maps have taken */
    uint64_t call_stub_return;
    VECTOR(struct code_heap) heaps;
    VECTOR(struct codelet) codelets; /* but for CODELET_OTHER */
    struct map owners;               /* by the address of a segment */
    struct map blobs;                /* by start */
    struct map methods;              /* by address */
};

void jvm_deinit(struct jvm *jvm);

/* Frees the blobs and methods. They are read again as needed, for later events. */
void jvm_forget(struct jvm *jvm);

/* Starts a new epoch if classes have been unloaded. */
void jvm_check_unloadings(struct jvm *jvm);

/* Counts `size` bytes as cached. Returns `is_allocated`, and notes if that is false. */
static inline bool jvm_note_allocation(struct jvm *jvm, bool is_allocated, size_t size)
{
    jvm->cache_size += size;
    jvm->is_out_of_memory |= !is_allocated;
    return is_allocated;
}

/* Whether `address` lies where the VM keeps its code. */
bool jvm_has_code_at(struct jvm *jvm, uint64_t address);

/* Returns the blob that held `address` at the time of the event, or NULL. Valid until the next call. */
struct blob *jvm_find_blob(struct jvm *jvm, uint64_t address);

/* Compares it with the process as that is now. */
bool jvm_still_has_blob(struct jvm *jvm, const struct blob *blob);

enum codelet_kind jvm_codelet_at(const struct jvm *jvm, uint64_t address);

/* Returns the number of an nmethod's first PcDesc at or after `address`. */
size_t blob_find_pc_desc(const struct blob *blob, uint64_t address);

/* Whether a PcDesc is for that very address, as one is for the return from each call of Java code. */
bool blob_describes(const struct blob *blob, uint64_t address);

/* Returns the Method that was at `address` at the time of the event, or NULL. Valid until the next call. */
const struct method *jvm_find_method(struct jvm *jvm, uint64_t address);

/* These return NULL for a frame that cannot be named. `bytecode` is an address, or 0 if it is not known. */
const struct named_frame *jvm_name_interpreted(struct jvm *jvm, uint64_t method, uint64_t bytecode);
const struct named_frame *jvm_name_compiled(struct jvm *jvm, struct blob *blob, uint64_t address,
                                            bool after_call);
const struct named_frame *jvm_name_stub(struct jvm *jvm, const char *name);

bool jvm_is_same_function(const struct named_frame *frame, const char *map_name);

/* Names the cursor's frame, which is in the VM's code, and moves on to its caller. */
struct runtime_frame jvm_step(struct jvm *jvm, struct cursor *cursor);
