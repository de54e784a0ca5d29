#include "base/gzip.h"

#include <inttypes.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

enum {
    WINDOW_BITS = MAX_WBITS + 16, /* the 16 asks for gzip's header */
    MEMORY_LEVEL = 8,
    BLOCK_SIZE = 16384,
};

struct error *gzip_write(struct bytes bytes, FILE *stream)
{
    z_stream gzip = {.next_in = bytes.data, .avail_in = (uInt)bytes.size};
    int status = Z_OK;

    TRY_ALLOC(bytes.size <= UINT32_MAX && deflateInit2(&gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, WINDOW_BITS,
                                                       MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK);
    while (status == Z_OK) {
        Bytef block[BLOCK_SIZE];

        gzip.next_out = block;
        gzip.avail_out = sizeof(block);
        status = deflate(&gzip, Z_FINISH);
        fwrite(block, 1, sizeof(block) - gzip.avail_out, stream);
    }
    deflateEnd(&gzip);
    return status == Z_STREAM_END ? NULL : error_new("cannot compress the report");
}

struct error *gzip_pack(struct bytes bytes, struct text *packed)
{
    AUTO_FREE char *buffer = NULL;
    size_t size = 0;
    AUTO(stream) FILE *stream = open_memstream(&buffer, &size);

    TRY_ALLOC(stream);
    TRY(gzip_write(bytes, stream));
    TRY_ALLOC(!fflush(stream) && !ferror(stream));
    text_append_bytes(packed, buffer, size);
    TRY_ALLOC(!packed->failed);
    return NULL;
}

struct error *gzip_unpack(struct bytes file, uint64_t limit, struct text *bytes)
{
    z_stream gzip = {.next_in = file.data, .avail_in = (uInt)file.size};
    struct error *memory_error = NULL;
    int status = Z_OK;

    TRY_ALLOC(file.size <= UINT32_MAX && inflateInit2(&gzip, WINDOW_BITS) == Z_OK);
    while (status == Z_OK && gzip.total_out <= limit && !bytes->failed && !memory_error) {
        const uint64_t before = gzip.total_out;
        Bytef block[BLOCK_SIZE];

        gzip.next_out = block;
        gzip.avail_out = sizeof(block);
        status = inflate(&gzip, Z_NO_FLUSH);
        text_append_bytes(bytes, block, sizeof(block) - gzip.avail_out);
        memory_error = memory_check_growth(before, gzip.total_out);
    }
    inflateEnd(&gzip);
    TRY(memory_error);
    TRY_ALLOC(!bytes->failed);
    if (gzip.total_out > limit)
        return error_new("it unpacks to more than %" PRIu64 " MiB", limit >> 20);
    if (status != Z_STREAM_END)
        return error_new("it is cut short or damaged; copy it again");
    return gzip.avail_in ? error_new("more follows its end; name each file, and do not join them") : NULL;
}
