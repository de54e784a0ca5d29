#include "support.h"

#include <fcntl.h>
#include <inttypes.h>

#include "dwarf/call_frame.h"
#include "elf/elf_symbols.h"

TEST(the_build_id_is_the_one_that_readelf_shows)
{
    AUTO(object) struct object *object = module_for(FIXTURES "/chain").object;
    AUTO(pipe)
    FILE *expected = oracle("readelf -n %s/chain | sed -n 's/.*Build ID: //p' | tr -d '\\n'", FIXTURES);
    char hex[64];

    assert_non_null(fgets(hex, sizeof(hex), expected));
    assert_string_equal(build_id_format(&object->build_id).hex, hex);
}

static void expect_ranges_of_readelf(const char *path)
{
    AUTO(object) struct object *object = module_for(path).object;
    AUTO_VECTOR struct function_ranges ranges = {0};
    AUTO(pipe)
    FILE *expected = oracle("readelf -wNf %s | sed -n 's/.* FDE .*pc=\\(.*\\)\\.\\./\\1 /p'", path);
    size_t count = 0;

    assert_ok(function_ranges_read(object, &ranges));
    for (char line[64], *rest; fgets(line, sizeof(line), expected); count++) {
        const uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest, NULL, 16);
        const struct function_range *range = function_ranges_find(&ranges, end - 1);

        assert_non_null(range);
        assert_int_equal(range->start, start);
        assert_int_equal(range->end, end);
    }
    assert_true(count > 5);
    assert_int_equal(ranges.count, count);
}

TEST(function_ranges_are_those_that_readelf_shows)
{
    expect_ranges_of_readelf(libc_path());
    expect_ranges_of_readelf(FIXTURES "/chain-static");
    expect_ranges_of_readelf(FIXTURES "/chain-debug-frame");
}

static size_t count_symbols(const struct object *object, enum elf_table table)
{
    struct elf_symbol symbol;
    size_t count = 0;

    for (struct elf_symbol_iterator symbols = elf_symbols(object, table);
         elf_symbols_next(&symbols, &symbol);)
        count++;
    return count;
}

static struct object *copy_of(const struct object *object)
{
    struct object *copy;

    assert_ok(object_from_bytes(object_range(object, 0, (uint64_t)object->status.st_size), &copy));
    return copy;
}

TEST(a_file_without_section_headers_has_the_same_dynamic_symbols_and_ranges)
{
    AUTO(object) struct object *whole = module_for(FIXTURES "/chain-dynsym").object;
    AUTO(object) struct object *scratch = copy_of(whole);
    AUTO(object) struct object *bare = NULL;
    AUTO_VECTOR struct function_ranges expected = {0};
    AUTO_VECTOR struct function_ranges actual = {0};
    GElf_Ehdr header = whole->header;

    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    assert_int_equal(pwrite(scratch->fd, &header, sizeof(header), 0), sizeof(header));
    assert_ok(object_from_fd(dup(scratch->fd), &bare));

    assert_true(count_symbols(whole, ELF_DYNSYM) > 5);
    assert_int_equal(count_symbols(bare, ELF_DYNSYM), count_symbols(whole, ELF_DYNSYM));
    assert_ok(function_ranges_read(whole, &expected));
    assert_ok(function_ranges_read(bare, &actual));
    assert_int_equal(actual.count, expected.count);
}

TEST(a_file_that_was_rewritten_yields_nothing)
{
    AUTO(object) struct object *original = module_for(FIXTURES "/chain").object;
    AUTO(object) struct object *copy = copy_of(original);

    assert_int_equal(pwrite(copy->fd, "x", 1, copy->status.st_size), 1);
    assert_true(count_symbols(original, ELF_SYMTAB) > 5);
    assert_int_equal(count_symbols(copy, ELF_SYMTAB), 0);
}

TEST(what_is_not_an_elf_file_is_refused_by_name)
{
    struct object *object;

    assert_fails_with(object_open("/dev/null", &object), "/dev/null: not a regular file");
    assert_fails_with(object_open("/etc/passwd", &object), "/etc/passwd: not an ELF file");
    assert_fails_with(object_open("/no/such/file", &object), "/no/such/file: No such file");
}

RUN_TESTS(T(the_build_id_is_the_one_that_readelf_shows), T(function_ranges_are_those_that_readelf_shows),
          T(a_file_without_section_headers_has_the_same_dynamic_symbols_and_ranges),
          T(a_file_that_was_rewritten_yields_nothing), T(what_is_not_an_elf_file_is_refused_by_name))
