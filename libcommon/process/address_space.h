/* The code mapped into one address space, as it changed over time. */
#pragma once

#include "elf/module.h"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;        /* of `start` */
    const struct module *module; /* NULL for anonymous memory */
    /*
     * If not 0, the file was being written, and `module` is what it held at this later time. If the mapping
     * turns out to have ended before then, `module->placeholder` replaces the module.
     */
    uint64_t read_at;
    bool is_shared; /* anonymous memory that other processes may have too */
};

NAMED_VECTOR(mappings, struct mapping);

/* Returns the part of `mapping` between two addresses, which may be empty. */
static inline struct mapping mapping_clip(struct mapping mapping, uint64_t start, uint64_t end)
{
    start = MAX(start, mapping.start);
    mapping.file_offset += start - mapping.start;
    mapping.start = start;
    mapping.end = MAX(start, MIN(end, mapping.end));
    return mapping;
}

struct address_space;

/* Returns an empty address space, or NULL. */
struct address_space *address_space_new(void);

/* Returns what fork() made of `parent` at `time`, or NULL. It may outlive `parent`. */
struct address_space *address_space_fork(struct address_space *parent, uint64_t time);

void address_space_free(struct address_space *space);
DEFINE_AUTO(address_space)

/* Records a mapping made at `time`, no earlier than the last. It hides whatever it overlaps from then on. */
struct error *address_space_map(struct address_space *space, const struct mapping *mapping, uint64_t time);

/*
 * Records a mapping that a snapshot found, as having always been there. Where address_space_map() has been,
 * the snapshot says nothing about earlier times, so those parts are left alone.
 */
struct error *address_space_fill(struct address_space *space, const struct mapping *mapping);

/* Records that nothing is known of the space from `time` on. */
void address_space_end(struct address_space *space, uint64_t time);

/* Whether enough new ranges have been mapped to justify a call of address_space_retain(). */
bool address_space_has_grown(const struct address_space *space);

/*
 * The kernel sends no record for munmap(). Given all the code that the process had between `begun` and
 * `time`, in order of address, this records that the rest is gone.
 */
struct error *address_space_retain(struct address_space *space, const struct mappings *present,
                                   uint64_t begun, uint64_t time);

/* Finds a part of `mapping` that a file has, or had until anonymous memory took its place. */
bool address_space_find_file(const struct address_space *space, const struct mapping *mapping,
                             struct mapping *file);

/* Returns the frame for `address` at `time`. False, and an unknown frame, if no code is known there. */
bool address_space_locate(const struct address_space *space, uint64_t address, bool after_call, uint64_t time,
                          struct frame *frame);

/* Returns the `is_shared` of the mapping that held `address` at `time`. */
bool address_space_is_shared(const struct address_space *space, uint64_t address, uint64_t time);

/* Whether `frame`, which was found for `time`, is what its address meant all the way to `until`. */
bool address_space_still_has(const struct address_space *space, const struct frame *frame, uint64_t time,
                             uint64_t until);

/* Gives the frames for the nearest code at or below `address`, and above it; FRAME_UNKNOWN if none. */
void address_space_neighbours(const struct address_space *space, uint64_t address, uint64_t time,
                              struct frame *below, struct frame *above);

struct loaded_module {
    struct frame start; /* of one of its mappings */
    uint64_t since;
};

NAMED_VECTOR(loaded_modules, struct loaded_module);

/* Lists the file mappings that nothing has replaced, oldest first. Some may have been unmapped. */
struct error *address_space_list(const struct address_space *space, struct loaded_modules *list);

/* Evicts what was replaced by `horizon`, unless a child still needs it. Lookups there then find nothing. */
struct error *address_space_forget(struct address_space *space, uint64_t horizon);

/* Calls `visit` at least once for each module that address_space_locate() can give. */
void address_space_visit_modules(const struct address_space *space,
                                 void (*visit)(const struct module *module));
