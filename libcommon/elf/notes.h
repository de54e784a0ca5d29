/* ELF notes, and the USDT probes that <sys/sdt.h> records in those of .note.stapsdt. */
#pragma once

#include "base/reader.h"
#include "elf/object.h"

/* Moves past the next note with that owner and type, and finds its contents. False if there is none. */
bool notes_find_next(struct reader *notes, uint64_t alignment, const char *owner, uint32_t type,
                     struct bytes *contents);

/* Strings live as long as the object. Addresses are ELF addresses. */
struct usdt_note {
    const char *provider;
    const char *name;
    const char *arguments;
    uint64_t address;
    uint64_t semaphore; /* 0 if it has none */
};

struct usdt_iterator {
    struct reader notes;
    uint64_t base; /* where .stapsdt.base lies now; 0 if there is none */
};

struct usdt_iterator usdt_notes(const struct object *object);

/* Passes over damaged notes. False at the end. */
bool usdt_notes_next(struct usdt_iterator *iterator, struct usdt_note *note);
