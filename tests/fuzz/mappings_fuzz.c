/* What tells where a process's code comes from: /proc/PID/maps, and the loader's cache in its root. */
#include "base/file.h"
#include "elf/search_path.h"
#include "process/mapped_file.h"
#include "targets.h"

static bool has_executable_mapping(struct bytes input)
{
    AUTO_FREE char *maps = string_from(input);
    bool found = false;

    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *alone = strdup(line); /* so that the sanitizer sees a read past its end */
        struct mapping_record record = {0};

        if (!procfs_parse_mapping(alone, &record))
            continue;
        found |= mapped_file_exists(record.path);
        REQUIRE(mapped_file_path_length(record.path) <= strlen(record.path));
        library_has_stem(path_base_name(record.path), "libc.so");
    }
    return found;
}

bool fuzz_mappings(struct bytes input)
{
    AUTO_FREE char *exact = search_loader_cache_bytes(input, "libc.so.6", false);
    AUTO_FREE char *by_prefix = search_loader_cache_bytes(input, "libc.so", true);

    touch(exact);
    REQUIRE(by_prefix || !exact);
    return has_executable_mapping(input) && exact;
}
