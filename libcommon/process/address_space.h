/* The code mapped into one address space, as it changed over time. */
#pragma once

#include "object/module.h"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;        /* of `start` */
    const struct module *module; /* NULL for anonymous memory */
};

struct address_space;

/* Returns an empty address space, or NULL. */
struct address_space *address_space_new(void);

/* Returns what fork() made of `parent` at `time`, or NULL. Copies nothing, and keeps `parent` alive. */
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

/* Returns the frame for `address` at `time`. False, and an unknown frame, if no code is known there. */
bool address_space_locate(const struct address_space *space, uint64_t address, bool after_call, uint64_t time,
                          struct frame *frame);

/* Whether `frame`, which was found for `time`, is what its address meant all the way to `until`. */
bool address_space_still_has(const struct address_space *space, const struct frame *frame, uint64_t time,
                             uint64_t until);

/* Gives the frames for the nearest code at or below `address`, and above it.
 * Where there is none, it is unknown. */
void address_space_neighbours(const struct address_space *space, uint64_t address, uint64_t time,
                              struct frame *below, struct frame *above);

struct loaded_module {
    struct frame start; /* of one of its mappings */
    uint64_t since;
};

NAMED_VECTOR(loaded_modules, struct loaded_module);

/* Lists the mappings of files that nothing has replaced, oldest first.
 * One that was only unmapped is still among them. */
struct error *address_space_list(const struct address_space *space, struct loaded_modules *list);

/* Lets go of the files that were replaced by `horizon`, unless a fork still has them.
 * Their past is nameless then. */
struct error *address_space_forget(struct address_space *space, uint64_t horizon);

/* Calls `visit` at least once for each module that address_space_locate() can give. */
void address_space_visit_modules(const struct address_space *space,
                                 void (*visit)(const struct module *module));
