#include "targets.h"

#include "base/file.h"
#include "dwarf/call_frame.h"

enum {
    FUNCTIONS_PICKED = 12,
};

const struct fuzz_target fuzz_targets[FUZZ_TARGET_COUNT] = {
    {"dwarf", fuzz_dwarf},
    {"elf", fuzz_elf},
    {"folded", fuzz_folded},
    {"go", fuzz_go},
    {"hotspot", fuzz_hotspot},
    {"json", fuzz_json},
    {"labels", fuzz_labels},
    {"mappings", fuzz_mappings},
    {"metadata", fuzz_metadata},
    {"perf_map", fuzz_perf_map},
    {"perf_record", fuzz_perf_record},
    {"php", fuzz_php},
    {"pprof", fuzz_pprof},
    {"probe", fuzz_probe},
    {"python", fuzz_python},
    {"python_name", fuzz_python_name},
    {"python_walk", fuzz_python_walk},
    {"ruby", fuzz_ruby},
    {"unwind", fuzz_unwind},
    {"v8", fuzz_v8},
};

void fail_because(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

void require_ok(struct error *error)
{
    if (error)
        fail_because(error->message, __FILE__, __LINE__);
}

bool succeeded(struct error *error)
{
    const bool result = !error;

    error_free(error);
    return result;
}

void require_printable(const char *text, size_t size)
{
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t character;

        length = utf8_decode((const uint8_t *)text + at, size - at, &character);
        REQUIRE(length && (character == '\n' || character == '\t' || is_harmless_character(character)));
    }
}

void touch(const char *string)
{
    REQUIRE(!string || strlen(string) < INT32_MAX);
}

char *string_from(struct bytes input)
{
    char *string = strndup(input.size ? (const char *)input.data : "", input.size);

    REQUIRE(string);
    return string;
}

bool subject_init(struct subject *subject, struct bytes input, const char *path)
{
    *subject = (struct subject){.module = {.path = path, .name = path_base_name(path), .root = -1}};
    if (!succeeded(object_from_bytes(input, &subject->module.object)))
        return false;
    subject->module.build_id = subject->module.object->build_id;
    require_ok(locator_new(&(struct locator_options){0}, &subject->locator));
    return true;
}

void subject_deinit(struct subject *subject)
{
    locator_free(subject->locator);
    object_free(subject->module.object);
}

void pick_addresses(const struct object *object, struct address_list *addresses)
{
    AUTO_VECTOR struct function_ranges functions = {0};

    require_ok(function_ranges_read(object, &functions));
    for (size_t i = 0; i < functions.count; i += 1 + functions.count / FUNCTIONS_PICKED) {
        const struct function_range function = functions.items[i];

        for (uint64_t third = 0; third < 3; third++)
            REQUIRE(VECTOR_PUSH(addresses, function.start + (function.end - function.start) / 3 * third));
    }
    for (uint64_t distance = 0; distance < 320; distance += 53)
        REQUIRE(VECTOR_PUSH(addresses, object->header.e_entry + distance));
}
