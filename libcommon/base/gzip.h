/* gzip, for whole files that are held in memory. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/reader.h"
#include "base/text.h"

/* The first byte of every such file. No text starts with it. */
#define GZIP_FIRST_BYTE 0x1f

/* Failed writes are left in the stream's error flag. */
struct error *gzip_write(struct bytes bytes, FILE *stream);

/* The same, appending to `packed`. */
struct error *gzip_pack(struct bytes bytes, struct text *packed);

/* Appends what `file` holds, which may be `limit` bytes at most. */
struct error *gzip_unpack(struct bytes file, uint64_t limit, struct text *bytes);
