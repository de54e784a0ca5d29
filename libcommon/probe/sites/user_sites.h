/* Finds the sites in programs and libraries that a probe names. */
#pragma once

#include "probe/sites/name_filter.h"
#include "probe/sites/user_files.h"
#include "probe/syntax/probe.h"

struct user_site {
    const struct module *module; /* its object is the very file to probe, never a copy */
    const char *name;            /* of the function, or of the USDT probe */
    uint64_t elf_address;
    uint64_t file_offset;
    uint64_t first_bytes;    /* that the file had there when the site was found */
    uint64_t function_start; /* an ELF address; 0 for USDT */
    uint64_t function_size;  /* 0 if unknown */
    uint32_t skipped;        /* the breakpoint is this many bytes further on: see emulation.h */
    bool is_at_entry;    /* the stack is as the caller left it, though this may be a little past the start */
    bool is_in_loop;     /* the function jumps back to here */
    bool is_clone;       /* not the function that was named, but a copy that the compiler has specialized */
    bool has_part;       /* the compiler has split the function, to inline its start */
    bool is_tail_jump;   /* see exits.h */
    bool is_tail_target; /* of such a jump */
    bool is_exit;        /* a return instruction */
    bool is_go;
    bool go_uses_registers;

    /* USDT only; else NULL and 0. */
    const char *provider;
    const char *arguments; /* as the note has them: "-4@%edi 8@-16(%rbp)" */
    uint64_t semaphore_elf_address;
    uint64_t semaphore_file_offset;
    bool semaphore_is_shadowed; /* an earlier writable segment maps its page of the file too */
};

static inline uint64_t breakpoint_file_offset(const struct user_site *site)
{
    return site->file_offset + site->skipped;
}

NAMED_VECTOR(user_sites, struct user_site);

/*
 * Appends each distinct site of the probe's function or USDT probe. It is an error, with an excerpt, if
 * there is none, or if a probe there could harm the program.
 */
struct error *user_sites_find(struct user_finder *finder, const struct probe *probe,
                              struct user_sites *sites);

/*
 * The same for every name that passes `filter`, in place of the probe's name. That none passes is no error.
 * Sites that are refused are left out, and are an error only if there are no others.
 */
struct error *user_sites_match(struct user_finder *finder, const struct probe *probe,
                               struct name_filter filter, struct user_sites *sites);
