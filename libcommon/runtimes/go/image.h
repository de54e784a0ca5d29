/*
 * Finds a Go program's function table (.gopclntab) and the two addresses that it counts from.
 *
 * Symbols are never used, so a stripped file goes the same way as any other. An external linker may fold the
 * table into another section, and section headers may be gone; then it is searched for, and believed only if
 * the runtime's `moduledata` points to it.
 */
#pragma once

#include "elf/object.h"
#include "runtimes/go/offsets.h"

/* Beside .gopclntab, a file of extracted symbols has a section with three 64-bit words: `text`, `data` and
 * `calls_address`; then `calls`. */
#define GO_EXTRAS_SECTION ".wholestack.go"

struct go_image {
    const struct go_offsets *offsets;
    struct bytes table;
    uint64_t text;      /* the ELF address that entry points count from */
    uint64_t data;      /* the same for the functions' data; 0 if it is unknown or not needed */
    struct bytes calls; /* only in a file of extracted symbols: the inlined calls, which a program has among
                           its constants */
    uint64_t calls_address;
    void *copy; /* holds `table`, unless the object does */
};

/* Whether the file has Go code in it. Cheap, and says nothing of whether its table can be read. */
bool object_is_go(const struct object *object);

/* False if there is no table that we know how to read. Needs go_image_deinit() either way. */
MUST_USE bool go_image_init(struct go_image *image, const struct object *object);
void go_image_deinit(struct go_image *image);

struct go_version {
    char text[64];  /* as in "go1.19.8"; not yet safe to print */
    uint32_t minor; /* 19 for that; 0 if it is no release of Go 1 */
};

/* Returns the Go release from the program's build information; all zeros if the file does not say. */
struct go_version go_version_of(const struct object *object);
