#include "formats/input.h"

#include "base/gzip.h"
#include "formats/format.h"

enum {
    START_SIZE = 4096, /* by which a format is recognized */
};

static struct error *refuse_other_kinds(struct bytes start)
{
    const uint8_t *newline = memchr(start.data, '\n', start.size);

    if (bytes_start_with(start, "\xff\xfe") || bytes_start_with(start, "\xfe\xff"))
        return error_new("it is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
    if (bytes_start_with(start, "PERFILE2"))
        return error_new("it is perf's own format; fold it with `perf script | stackcollapse-perf.pl`");
    if (memchr(start.data, '\0', newline ? (size_t)(newline - start.data) : start.size))
        return error_new("it is neither UTF-8 text nor a pprof profile; if it is an archive, unpack it");
    return NULL;
}

struct error *input_read(FILE *file, struct recording *recording)
{
    SCOPED(text) struct text text = {0};
    char block[START_SIZE];

    text_append_bytes(&text, block, fread(block, 1, sizeof(block), file));
    if (*text_string(&text) == GZIP_FIRST_BYTE) {
        SCOPED(text) struct text packed = text;

        text = (struct text){0};
        TRY(recording_read_rest(file, &packed));
        TRY(gzip_unpack(text_bytes(&packed), LARGEST_UNPACKED_RECORDING, &text));
    }

    const struct bytes start = {text_bytes(&text).data, MIN(text.chars.count, START_SIZE)};
    const struct format *format = format_for_contents(start);
    if (format == &folded_format)
        TRY(refuse_other_kinds(start));
    if (format != &pprof_format && recording->wanted_type)
        return error_new("only a pprof file has sample types to choose from; drop --sample-type");
    return format->read(file, &text, recording);
}
