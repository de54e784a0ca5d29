/* A run of perf records, and the address space that they describe. */
#include <linux/perf_event.h>

#include "process/address_space.h"
#include "process/mapped_file.h"
#include "process/perf_record.h"
#include "targets.h"

static void add_mapping(struct address_space *space, const struct mapping_record *record, uint64_t time)
{
    static const struct module module = {.path = "", .name = "", .root = -1};
    const struct mapping mapping = {
        .start = record->start, .end = record->end, .file_offset = record->file_offset, .module = &module};
    struct frame frame, above;

    mapped_file_exists(record->path);
    REQUIRE(mapped_file_path_length(record->path) <= strlen(record->path));
    REQUIRE(record->build_id.size <= BUILD_ID_MAX_SIZE);
    if (record->tid % 2) {
        require_ok(address_space_fill(space, &mapping));
        return;
    }
    require_ok(address_space_map(space, &mapping, time));
    if (record->start < record->end) {
        REQUIRE(address_space_locate(space, record->end - 1, false, time, &frame));
        REQUIRE(frame.offset == record->file_offset + (record->end - 1 - record->start));
    }
    address_space_neighbours(space, record->start - 1, time - 1, &frame, &above);
}

bool fuzz_perf_record(struct bytes input)
{
    AUTO(address_space) struct address_space *space = address_space_new();
    AUTO_VECTOR struct loaded_modules loaded = {0};
    struct reader reader = reader_at(input, 0);
    bool has_mapping = false;

    perf_record_parse(input);
    for (uint64_t time = 1; reader_left(&reader); time++) {
        struct reader size = reader_at(input, reader.position + offsetof(struct perf_event_header, size));
        const struct perf_record record = perf_record_parse(reader_take(&reader, reader_u16(&size) ?: 1));

        if (record.kind == RECORD_MAPPING) {
            add_mapping(space, &record.mapping, time);
            has_mapping = true;
        } else if (record.kind == RECORD_FORK) {
            AUTO(address_space) struct address_space *parent = space;

            space = address_space_fork(parent, time);
            REQUIRE(space);
        }
    }
    require_ok(address_space_list(space, &loaded));
    return has_mapping;
}
