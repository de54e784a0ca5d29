/* A JIT compiler's perf map. Where the reads of a growing file fall must not matter. */
#include "runtimes/perf_map/perf_map.h"
#include "targets.h"

enum {
    READ_SIZE = 7,
};

static const char *name_at(const struct perf_map *map, uint64_t address)
{
    return perf_map_find(map, address, (struct time_span){3, 3}).name ?: "";
}

bool fuzz_perf_map(struct bytes input)
{
    SCOPED(perf_map) struct perf_map whole = {0}, pieced = {0};
    AUTO_FREE char *text = string_from(input);
    const struct time_span written = {1, 2};
    size_t used, position = 0;

    require_ok(perf_map_add(&whole, input, &written, &used));
    for (size_t end = 0, more; end < input.size; position += more) {
        end = MIN(end + READ_SIZE, input.size);
        require_ok(
            perf_map_add(&pieced, (struct bytes){input.data + position, end - position}, &written, &more));
    }
    REQUIRE(position == used && pieced.entry_count == whole.entry_count);
    for (const char *line = text; line; line = strchr(line + 1, '\n')) {
        const uint64_t start = strtoull(line, NULL, 16);

        for (uint64_t address = start - 1; address != start + 2; address++)
            REQUIRE(!strcmp(name_at(&whole, address), name_at(&pieced, address)));
        if (!*line)
            break;
    }
    return whole.entry_count;
}
