/*
 * A file that some process ran code from, and the frames that point into it.
 *
 * A module is whatever is known of the file: at best an open object, at worst a name or a build id.
 * Its object does not change while a process has it mapped, so threads may share it. Higher layers keep what
 * they learn about a module in tables of their own, under its address.
 */
#pragma once

#include "elf/object.h"

/* Code that the kernel maps, and that is in no file. */
enum special_mapping {
    NOT_SPECIAL,
    SPECIAL_VDSO,
    SPECIAL_VSYSCALL,
    SPECIAL_UPROBES,            /* copies of probed instructions, and the trampoline of return probes */
    SPECIAL_UPROBES_TRAMPOLINE, /* what a probed nop calls */
    SPECIAL_SIGPAGE,            /* these two are for 32-bit Arm programs */
    SPECIAL_VECTORS,
};

/* Why a module's code cannot be read. Where several apply, the last is reported. */
enum file_fault {
    FILE_FAULT_UNKNOWN,
    FILE_NOT_ELF,
    FILE_GONE, /* deleted or replaced before we could open it */
    FILE_DENIED,
    FILE_REWRITTEN,
    FILE_NO_DESCRIPTORS,
    FILE_FAULT_COUNT,
};

struct module {
    const char *path; /* as its process saw it; "" if unknown */
    const char *name; /* what a report calls it */
    struct build_id build_id;
    const struct identity *identity; /* if a recording gave more than a GNU build id; else NULL */
    struct object *object;           /* NULL if the file could not be opened, or was evicted */
    int root;                        /* its process's root directory, if that is not ours; else -1 */
    enum special_mapping special;
    enum file_fault fault;            /* if it has never had an object, or has lost it for a fault */
    uint64_t archive_offset;          /* where it starts, if it lies within another file */
    uint64_t rewritten_at;            /* from then on, a process that had it mapped runs other code; or 0 */
    const struct module *placeholder; /* the module for that code: same path, no symbols */
    uint64_t code_bias; /* address minus file offset, if a recording or the kernel gave that; else 0 */
};

static inline enum file_fault module_fault(const struct module *module)
{
    return module->object && !object_is_intact(module->object) ? FILE_REWRITTEN : module->fault;
}

/* Returns the `code_bias` of a file whose byte at `file_offset` lies at `address`. Only programs that are not
 * position-independent lie so low. */
static inline uint64_t module_code_bias(uint64_t address, uint64_t file_offset)
{
    return address < UINT64_C(1) << 30 ? address - file_offset : 0;
}

/* Converts by the module's bias, which holds whatever `file`'s segment offsets are. False if that does not
 * apply. */
static inline bool module_biased_address(const struct module *module, const struct object *file,
                                         uint64_t file_offset, uint64_t *elf_address)
{
    *elf_address = file_offset + module->code_bias;
    return module->code_bias && file->header.e_type == ET_EXEC;
}

/* `module` may be NULL. */
static inline bool module_is_uprobe_page(const struct module *module)
{
    return module && (module->special == SPECIAL_UPROBES || module->special == SPECIAL_UPROBES_TRAMPOLINE);
}

enum frame_kind {
    FRAME_FILE,      /* `offset` is a file offset in `module` */
    FRAME_ANONYMOUS, /* code that is in no file; `offset` is its address */
    FRAME_UNKNOWN,   /* in no mapping that we know of; `offset` is its address */
    FRAME_KERNEL,    /* `offset` is its address */
    FRAME_NAMED, /* `offset` points to a `struct named_frame`, which outlives the symbolizer, and may yet gain
                    a name */
};

/* Has no padding, so that its bytes can serve as a key. */
struct frame {
    const struct module *module;
    uint64_t offset;
    uint64_t address; /* in the process; 0 if unknown or not wanted */
    enum frame_kind kind;
    /* 1 for a return address, which may lie past the end of the function that called; else 0. */
    uint16_t after_call;
    uint16_t call_is_guessed; /* 1 if a signal may have come here instead, or a walk gone astray */
};

/* The frames of one stack, innermost first. */
NAMED_VECTOR(frames, struct frame);

/* Returns the offset of a byte inside the instruction that the frame was executing. */
static inline uint64_t frame_lookup_offset(const struct frame *frame)
{
    return frame->offset - frame->after_call;
}
