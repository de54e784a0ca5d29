#include "process/perf_record.h"

#include <linux/perf_event.h>
#include <sys/sysmacros.h>

static void read_file_identity(struct reader *reader, bool has_build_id, struct mapping_record *mapping)
{
    if (has_build_id) {
        const uint32_t size = reader_u32(reader) & 0xff;
        struct bytes id = reader_take(reader, BUILD_ID_MAX_SIZE);

        id.size = MIN(id.size, size);
        mapping->build_id = build_id_from_bytes(id);
    } else {
        const uint32_t major = reader_u32(reader);

        mapping->device = makedev(major, reader_u32(reader));
        mapping->inode = reader_u64(reader);
        reader_u64(reader); /* the inode's generation */
    }
}

static void read_mapping(struct reader *reader, uint16_t misc, struct mapping_record *mapping)
{
    mapping->tid = reader_u32(reader);
    mapping->start = reader_u64(reader);
    mapping->end = mapping->start + reader_u64(reader);
    mapping->file_offset = reader_u64(reader);
    read_file_identity(reader, misc & PERF_RECORD_MISC_MMAP_BUILD_ID, mapping);
    reader_u64(reader); /* protection and flags */
    mapping->path = reader_string(reader);
}

struct perf_record perf_record_parse(struct bytes bytes)
{
    struct reader reader = reader_at(bytes, 0), trailer = reader_at(bytes, bytes.size - sizeof(uint64_t));
    struct perf_event_header header;

    reader_copy(&reader, &header, sizeof(header));
    struct perf_record record = {.pid = reader_u32(&reader), .time = reader_u64(&trailer)};

    if (header.type == PERF_RECORD_FORK) {
        record.parent = reader_u32(&reader);
        record.kind = reader_u32(&reader) == record.pid ? RECORD_FORK : RECORD_OTHER;
    } else if (header.type == PERF_RECORD_COMM) {
        record.kind = header.misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_THREAD_NAME;
        record.tid = reader_u32(&reader);
        record.name = reader_string(&reader);
    } else if (header.type == PERF_RECORD_MMAP2) {
        record.kind = RECORD_MAPPING;
        record.mapping.time = record.time;
        read_mapping(&reader, header.misc, &record.mapping);
    }
    if (reader.failed)
        record.kind = RECORD_OTHER;
    return record;
}
