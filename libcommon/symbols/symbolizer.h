/*
 * Names frames, each distinct one once.
 *
 * A frame is first interned to an id, which is all that counting needs. Its names are looked up when a report
 * asks for them. A frame with no certain name gets its file and offset for one, as in "[xz+0x1a2b0]".
 */
#pragma once

#include "bpf/abi/runtimes/runtimes.h"
#include "symbols/locator.h"

/* Whose code a function is, the nearest to the program's author first. */
enum code_origin {
    FROM_APPLICATION, /* or not known */
    FROM_PACKAGE,
    FROM_SYSTEM, /* a runtime, or its standard library */
};

/* Strings are as the traced program's files have them, so not yet safe to print. */
struct symbol {
    const char *name; /* never NULL */
    const char *file; /* NULL unless lines were asked for and are known */
    uint32_t line;
    const char *script;      /* for an interpreted function, the base name of its file; else NULL */
    enum code_origin origin; /* by the whole path of that */
};

/* Returns what a report calls it: its name, or "name [script]" in `buffer`. */
const char *symbol_title(const struct symbol *symbol, struct text *buffer);

enum nameless_cause {
    NAMELESS_NO_SYMBOLS,
    NAMELESS_OUTSIDE_SYMBOLS, /* so supplying them would not help */
    NAMELESS_NO_BUILD_ID,     /* so no other form of the file would match it */
    NAMELESS_UNKNOWN_CODE,    /* the file was rewritten, or is no ELF file */
    NAMELESS_OFFSETS_DIFFER,  /* the files with its id do not fit its return addresses */
    NAMELESS_NO_MEMORY,
};

/* What to tell the user about a file that has nameless frames. */
struct nameless_file {
    const char *description; /* its name and build id */
    enum nameless_cause cause;
    uint64_t memory_need; /* a limit under which its symbols would have fitted; or 0 */
};

struct named_frame {
    struct frame frame;
    const char *module_name; /* "kernel", a kernel module's name, a file's name; or NULL */
    const char *file_key;    /* as identity_key() has it; NULL if it is in no file, or that has no id */
    const struct identity *identity; /* all ids of that file, if the options keep them; else NULL */
    bool is_named;
    bool is_verbatim; /* its name was read from folded text, and goes back there as it came */
    const struct nameless_file *nameless_in; /* for a nameless frame in a file; one for each module */
    enum runtime_id runtime;                 /* whose own frame it is */
    uint8_t jit_runtime;                     /* for generated code, an `enum jit_runtime`; else 0 */
    bool lacks_perf_map;                     /* it is generated, and its process has none */
    const char *signature;                   /* what else its runtime tells functions apart by; or NULL */
    bool has_offset;
    uint64_t offset;        /* from the start of the physical function */
    struct symbol physical; /* its line is that of the outermost inlined call, if there is one */
    size_t inlined_count;
    const struct symbol *inlined; /* innermost first */
};

/* Gives what the kernel's %pS prints for `address`. The text need only last until the next call. */
struct kernel_namer {
    const char *(*name)(void *context, uint64_t address);
    void *context;
};

enum raw_frames {
    RAW_NEVER,
    RAW_IF_NAMELESS,
    RAW_ALWAYS,
};

struct naming_options {
    enum raw_frames raw;
    /* May be NULL. Called once for each file, when its first frame comes up. */
    struct error *(*on_new_module)(void *context, const struct module *module);
    void *context;
    bool inlines;
    bool lines;
    bool demangle;
    bool keeps_identities; /* with the hash of each file, which is taken while it is open */
};

struct symbolizer;

/* `locator` must outlive the symbolizer. */
struct error *symbolizer_new(struct locator *locator, struct kernel_namer kernel,
                             struct naming_options options, struct symbolizer **result);
void symbolizer_free(struct symbolizer *symbolizer);
DEFINE_AUTO(symbolizer)

/* Returns a frame's id. A kernel frame is named at once, while its module is sure to be loaded. */
struct error *symbolizer_intern(struct symbolizer *symbolizer, const struct frame *frame, uint32_t *id);

/* The same for a frame that is only a name. `kind` is FRAME_KERNEL or FRAME_NAMED. */
struct error *symbolizer_intern_name(struct symbolizer *symbolizer, const char *name, enum frame_kind kind,
                                     uint32_t *id);

/* Finds the id of a frame that is already interned. */
bool symbolizer_find(const struct symbolizer *symbolizer, const struct frame *frame, uint32_t *id);

/* The result lives as long as the symbolizer. */
struct error *symbolizer_name(struct symbolizer *symbolizer, uint32_t id, const struct named_frame **result);

/*
 * Names one frame of a stack, whose `ids` are innermost first. Where gcc inlined the start of a function and
 * left the rest to a call of NAME.part.0, the inlined frame is left out, since the source has just one call.
 */
struct error *symbolizer_name_in_stack(struct symbolizer *symbolizer, const uint32_t *ids, size_t index,
                                       struct named_frame *result);

/* Forgets every frame and name, so that a long run does not pile them up. What was read from files that are
 * still in use stays. */
struct error *symbolizer_restart(struct symbolizer *symbolizer);

/* How often it has been restarted. An id means the same frame for as long as this stays the same. */
uint64_t symbolizer_generation(const struct symbolizer *symbolizer);

/* Whether frames in this module are interned and not yet named. */
bool symbolizer_has_pending(const struct symbolizer *symbolizer, const struct module *module);

/* Names those, and then frees all that was read from the module's files. */
struct error *symbolizer_forget(struct symbolizer *symbolizer, const struct module *module);
